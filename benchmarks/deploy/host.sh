# Becomes the sshd of one throwaway host. Run it in mount, UTS and PID namespaces of its own.
#   $1 the mounted image    $2 the host's folder, with its own files in upper/    $3 its address
set -eu
cd "$2"
mkdir work root
mount -t overlay overlay -o "lowerdir=$1,upperdir=upper,workdir=work" root
cd root
mount -t proc proc proc
# No NFS server runs here, so a file says that it has all the threads that a deploy could want.
mount -t tmpfs tmpfs proc/fs
mkdir proc/fs/nfsd
echo 256 >proc/fs/nfsd/threads
mount -t tmpfs tmpfs dev
for device in null nvidia0 nvidia1; do mknod -m 666 dev/$device c 1 3; done
mknod -m 666 dev/zero c 1 5
mknod -m 666 dev/urandom c 1 9
ln -s /proc/self/fd dev/fd
mkdir -p run/sshd run/systemd/system run/units sys/fs/cgroup
touch sys/fs/cgroup/cgroup.controllers
# Nobody logs in as the image's own account, and mounting /home would hide its files.
rm -r home/*
# These hosts neither boot nor update themselves, and have no mirror to take chrony from.
rm -r etc/cloud etc/needrestart etc/apt/apt.conf.d/*unattended-upgrades
# The head would keep the lab's time server, which no ready-made file names.
rm etc/systemd/timesyncd.conf.d/lab.conf
printf '%s\n' '' 'Package: chrony' 'Status: install ok installed' 'Version: 0' 'Architecture: all' \
    'Maintainer: none' 'Description: stand-in' >>var/lib/dpkg/status
touch run/units/logrotate.timer.active
hostname fresh
chroot . ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
exec chroot . /usr/sbin/sshd -D -e -o "ListenAddress=$3" -o UsePAM=no -o LogLevel=VERBOSE
