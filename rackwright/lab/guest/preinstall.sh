# Installs the packages in $2 into $1, and leaves their daemons off for the deploy to enable.
set -eu
cd "$1"
mount -t proc proc proc
mount --rbind /dev dev
mount --bind "$2" mnt
printf '#!/bin/sh\nexit 101\n' >usr/sbin/policy-rc.d
chmod 755 usr/sbin/policy-rc.d

before=$(find etc/systemd/system -type l)
chroot . sh -c 'apt-get install --yes --no-install-recommends /mnt/*.deb'
find etc/systemd/system -type l | grep -vxF "$before" | xargs rm -f

rm -f usr/sbin/policy-rc.d etc/munge/munge.key
