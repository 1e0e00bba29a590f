# Turns the fresh Debian in $1 into a lab guest with the account $2, the apt source $3 and the
# time server $4.
set -eu
root=$1 here=$(dirname "$0")
cd "$root"

install -m 755 "$here/lab-guest.sh" usr/local/sbin/lab-guest
install -m 644 "$here/lab-guest.service" etc/systemd/system/
chroot . systemctl enable lab-guest.service
chroot . useradd --uid 1000 --create-home --shell /bin/bash --groups sudo "$2"

# Nothing of the lab's host stays: no mirror, no proxy, no name server.
rm -f etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap etc/ssh/ssh_host_*
echo "$3" >etc/apt/sources.list
: >etc/resolv.conf
echo fresh >etc/hostname
printf '127.0.0.1 localhost\n127.0.1.1 fresh\n' >etc/hosts

printf '[Time]\nNTP=%s\nFallbackNTP=\n' "$4" |
    install -D -m 644 /dev/stdin etc/systemd/timesyncd.conf.d/lab.conf

# cloud-init reads this seed, and looks for no metadata server.
seed=var/lib/cloud/seed/nocloud
install -D -m 600 "$here/user-data" $seed/user-data
printf 'instance-id: lab\nlocal-hostname: fresh\n' >$seed/meta-data
printf 'datasource_list: [NoCloud]\nnetwork: {config: disabled}\n' >etc/cloud/cloud.cfg.d/50-lab.cfg
# Its generator would make this link, and cost a second at each of systemd's many reloads.
ln -s /lib/systemd/system/cloud-init.target etc/systemd/system/multi-user.target.wants/

# Each account's own systemd then starts once, and not for every deploy, `lab ssh` and revert.
for account in "$2" root; do
    install -D -m 644 /dev/null "var/lib/systemd/linger/$account"
done

# Under emulation every process counts, and these do nothing for a guest.
for unit in dpkg-db-backup.timer fstrim.timer \
    e2scrub_all.timer e2scrub_reap.service getty.target ldconfig.service sshd-keygen.service \
    dev-hugepages.mount dev-mqueue.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
    sys-kernel-config.mount sys-fs-fuse-connections.mount systemd-pstore.service \
    modprobe@.service systemd-firstboot.service systemd-journal-catalog-update.service \
    systemd-hwdb-update.service systemd-sysusers.service systemd-update-done.service; do
    ln -sf /dev/null "etc/systemd/system/$unit"
done
mkdir -p etc/systemd/system-generators
for generator in lib/systemd/system-generators/*; do
    case $generator in
    *fstab*) ;;
    *) ln -s /dev/null "etc/systemd/system-generators/${generator##*/}" ;;
    esac
done
rm -f etc/update-motd.d/*
