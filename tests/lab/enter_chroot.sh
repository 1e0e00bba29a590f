# Sourced: runs the calling script again in a throwaway overlay of the disk $1, with $2 at /mnt.
work=$(dirname "$2")/root
mkdir "$work"
mount -t tmpfs tmpfs "$work"
mkdir "$work/lower" "$work/upper" "$work/work" "$work/merged"
mount -o ro,loop,noload "$1" "$work/lower"
mount -t overlay overlay -o "lowerdir=$work/lower,upperdir=$work/upper,workdir=$work/work" \
    "$work/merged"
cd "$work/merged"
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t tmpfs tmpfs sys/fs/cgroup
mount -t tmpfs tmpfs dev
mount --bind "$2" mnt
cp "$0" tmp/inside.sh
exec chroot . sh /tmp/inside.sh inside /mnt
