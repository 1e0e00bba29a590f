#!/bin/sh
# Runs at every boot. The second disk is a tar file with this guest's identity.
set -eu
if [ ! -e /etc/lab/address ]; then
    tar --extract --file /dev/nvme0n2 --directory / --no-overwrite-dir
    chpasswd --encrypted </etc/lab/password
fi
modprobe virtio_net
ip address add "$(cat /etc/lab/address)/24" dev eth0
[ ! -s /etc/lab/storage-address ] || ip address add "$(cat /etc/lab/storage-address)/24" dev eth0
ip link set eth0 up

# Each folder in /etc/lab/xfs lies on a disk that can hold quotas.
number=0
while read -r folder; do
    modprobe virtio_blk
    number=$((number + 1))
    disk=$(grep -lx "xfs$number" /sys/block/vd*/serial | cut -d/ -f4)
    mkdir -p "$folder"
    mount -t xfs -o prjquota "/dev/$disk" /mnt
    [ -n "$(ls -A /mnt)" ] || cp -a "$folder/." /mnt
    mount --bind /mnt "$folder"
    umount /mnt
done </etc/lab/xfs
exec sh /etc/lab/make-gpus.sh
