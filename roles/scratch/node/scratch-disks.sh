# read PATH DISK...    prints "STATE DISK [DETAIL]" for each disk, and what is at PATH
# format PATH DISK...  makes one XFS of the disks, if every one of them is still blank
# mount PATH
set -eu
verb=$1 path=$2
shift 2
label=rw-scratch
stripe=/dev/md/$label
# Between the stripe and its file system, the disks are no longer blank but hold nothing.
unfinished=/var/lib/rackwright/scratch-unfinished

state_of() {
    [ -b "$1" ] || { echo "missing $1"; return; }
    found=$(wipefs --no-act --noheadings --output TYPE,LABEL "$1" | xargs)
    case $found in
    "xfs $label") echo "ours $1 1" ;;
    "linux_raid_member "*":$label")
        if [ -e $unfinished ]; then echo "unfinished $1"; else
            echo "ours $1 $(mdadm --examine --export "$1" | sed -n 's/^MD_DEVICES=//p')"
        fi ;;
    ?*) echo "used $1 a signature ($found)" ;;
    *)
        if [ "$(lsblk --noheadings "$1" | wc -l)" != 1 ]; then
            echo "used $1 partitions, or another device"
        elif ! cmp -s --bytes 1048576 "$1" /dev/zero; then
            echo "used $1 data of an unknown kind"
        else
            echo "blank $1"
        fi ;;
    esac
}

case $verb in
read)
    for disk; do state_of "$disk"; done
    [ -z "$(realpath -m "$@" | sort | uniq -d)" ] || echo "twice $1"
    [ ! -e /dev/disk/by-label/$label ] || echo "exists $label"
    if mountpoint -q "$path"; then
        echo "mounted $path $(findmnt --noheadings --output LABEL,SOURCE "$path" | xargs)"
    elif [ -d "$path" ]; then
        find "$path" -xdev \( -path "$path/jobs" -o -path "$path/job-tmp" \) -prune -o \
            ! -type d -printf "hides $path %p\n" -quit
    fi
    ;;
format)
    for disk; do
        state=$(state_of "$disk")
        case $state in blank* | unfinished*) ;; *) echo "not blank: $state" >&2 && exit 1 ;; esac
    done
    device=$1
    if [ $# -gt 1 ]; then
        device=$stripe
        touch $unfinished && sync $unfinished
        [ -e $stripe ] ||
            mdadm --create $stripe --run --homehost any --level 0 --raid-devices $# "$@"
    fi
    # Without -f, mkfs refuses a device that holds a file system: a second guard.
    [ "$(blkid --probe --output value --match-tag LABEL "$device")" = $label ] ||
        mkfs.xfs -q -L $label "$device"
    rm -f $unfinished
    udevadm settle
    ;;
mount)
    mkdir -p "$path"
    mount -t xfs -o nodev,nosuid LABEL=$label "$path"
    systemd-tmpfiles --create --prefix "$path"
    ;;
esac
