# Installs the packages named. RPM starts no daemon. EPEL's packages depend on some from CRB.
set -f
only=--enablerepo=crb
[ ! -e /etc/rackwright/dnf.sh ] || . /etc/rackwright/dnf.sh
if [ "$1" = --module ]; then
    exec dnf --assumeyes --quiet $only module enable "$2"
fi
exec dnf --assumeyes --quiet --setopt=install_weak_deps=False $only install "$@"
