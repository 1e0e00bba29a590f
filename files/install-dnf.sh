# Installs the packages named. RPM starts no daemon.
exec dnf --assumeyes --quiet --setopt=install_weak_deps=False install "$@"
