# Installs the packages named, without starting their daemons: those are not configured yet.
set -eu
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 RACKWRIGHT_INSTALLING=1

# The policy acts only under the variable above, so one that a crash leaves behind is harmless.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ] || grep -q RACKWRIGHT_INSTALLING $policy; then
    trap 'rm -f $policy' EXIT
    printf '#!/bin/sh\n[ -z "$RACKWRIGHT_INSTALLING" ] || exit 101\n' >$policy
    chmod 755 $policy
fi

# Finishes an installation that a crash cut short.
[ -z "$(ls -A /var/lib/dpkg/updates)" ] || dpkg --force-confold --configure -a

apt-get -qq update
apt-get -qq -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold -o Dpkg::Use-Pty=0 \
    install --no-install-recommends --no-remove "$@"
