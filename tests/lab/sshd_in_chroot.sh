# Serves SSH on loopback from a throwaway overlay of a disk.
#   $1 the disk    $2 a work folder with key.pub and proxy.conf    $3 the port    $4 the mirror
set -eu
cd "$2"
mkdir lower upper work root
mount -o ro,loop,noload "$1" lower
mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work root
cd root
mount -t proc proc proc
mount -t tmpfs tmpfs dev
mknod -m 666 dev/null c 1 3
mknod -m 666 dev/zero c 1 5
mknod -m 666 dev/urandom c 1 9
ln -s /proc/self/fd dev/fd
mkdir -p run/sshd run/systemd/system root/.ssh
cp ../key.pub root/.ssh/authorized_keys
cp ../proxy.conf etc/apt/apt.conf.d/
cp /etc/resolv.conf /etc/hosts etc/
. etc/os-release
echo "deb ${4:-http://deb.debian.org/debian} $VERSION_CODENAME main" >etc/apt/sources.list
echo update_initramfs=no >etc/initramfs-tools/update-initramfs.conf

mkdir -p sys/bus/pci/devices/0000:01:00.0
(cd sys/bus/pci/devices/* && echo 0x10de >vendor && echo 0x1eb8 >device && echo 0x030200 >class)

ls lib/modules >etc/kernel-name
mv usr/bin/uname usr/bin/uname.real
cat >usr/bin/uname <<'END'
#!/bin/sh
[ "${1:-}" = -r ] && exec cat /etc/kernel-name
exec uname.real "$@"
END
cat >usr/bin/systemctl <<'END'
#!/bin/sh
verb=$1 separator=
while [ $# -gt 0 ] && [ "$1" != -- ]; do shift; done
[ $# = 0 ] || shift
for unit; do
    case $verb in
    enable) echo UnitFileState=enabled >>"/run/$unit" ;;
    restart) echo ActiveState=active >>"/run/$unit" ;;
    show) printf "${separator}Id=%s\n" "$unit" && cat "/run/$unit" 2>/dev/null ;;
    esac
    separator='\n'
done
exit 0
END
chmod 755 usr/bin/uname usr/bin/systemctl

chroot . ssh-keygen -A >/dev/null
# The kernel gives user namespaces, which containers need, only under the mount namespace's root.
mount --move . /
exec chroot . /usr/sbin/sshd -D -p "$3" -o ListenAddress=127.0.0.1 -o UsePAM=no
