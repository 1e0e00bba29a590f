#!/busybox sh
# shellcheck shell=dash
# Process 1 of a guest until its system disk, the first one, is mounted.
set -e
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mount -t ext4 /dev/vda /root
/busybox umount /dev
exec /busybox switch_root /root /sbin/init
