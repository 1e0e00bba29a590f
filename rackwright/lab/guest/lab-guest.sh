#!/bin/sh
# Runs at every boot. The second disk is a tar file with this guest's identity.
set -eu
if [ ! -e /etc/lab/address ]; then
    tar --extract --file /dev/nvme0n2 --directory / --no-overwrite-dir
    chpasswd --encrypted </etc/lab/password
fi
modprobe virtio_net
ip address add "$(cat /etc/lab/address)/24" dev eth0
ip link set eth0 up
exec sh /etc/lab/make-gpus.sh
