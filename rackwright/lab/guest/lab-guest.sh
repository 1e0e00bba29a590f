#!/bin/sh
# Runs at every boot. One disk is a tar file with this guest's identity.
set -eu

disk() {
    echo "/dev/$(grep -lx "$1" /sys/block/vd*/serial | cut -d/ -f4)"
}

if [ ! -e /etc/lab/address ]; then
    tar --extract --file "$(disk identity)" --directory / --no-overwrite-dir
    chpasswd --encrypted </etc/lab/password
fi
modprobe virtio_net
ip address add "$(cat /etc/lab/address)/24" dev eth0
[ ! -s /etc/lab/storage-address ] || ip address add "$(cat /etc/lab/storage-address)/24" dev eth0
ip link set eth0 up

# Under emulation a context switch is slow, and Kubernetes's daemons wake all the time.
if [ -e /etc/lab/long-slices ]; then
    mount -t debugfs none /mnt
    echo NO_WAKEUP_PREEMPTION >/mnt/sched/features
    # This needs Linux 6.6, which is safe because `check` refuses Kubernetes on Debian 12.
    echo 30000000 >/mnt/sched/base_slice_ns
    umount /mnt
fi

# Each folder in /etc/lab/xfs lies on a disk that can hold quotas.
number=0
while read -r folder; do
    number=$((number + 1))
    mkdir -p "$folder"
    mount -t xfs -o prjquota "$(disk xfs$number)" /mnt
    [ -n "$(ls -A /mnt)" ] || cp -a "$folder/." /mnt
    mount --bind /mnt "$folder"
    umount /mnt
done </etc/lab/xfs
exec sh /etc/lab/make-gpus.sh
