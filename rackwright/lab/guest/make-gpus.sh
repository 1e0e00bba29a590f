# Makes one character device for each line of /etc/lab/gpus.
# They are spare virtual consoles: real devices that open unless a cgroup forbids it.
set -eu
number=0
while read -r _; do
    [ -e /dev/nvidia$number ] || mknod -m 666 /dev/nvidia$number c 4 $((40 + number))
    number=$((number + 1))
done </etc/lab/gpus
