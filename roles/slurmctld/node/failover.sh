#!/bin/sh
# shellcheck shell=sh
# Managed by rackwright. slurmctld's unit runs this in a cluster that has a backup controller.
#   failover before-head | before-backup | after-backup
#
# Since Slurm 24.11, a backup says that it has handed back before it has saved its state. The head
# may then start without the accounting records of the jobs that ran meanwhile, and they are lost.
# A backup that has had control also forgets the cluster's id, and so cannot take over again.
# So the head has the backup shut down, and waits until it has. systemd then starts it afresh.
set -eu
# Older releases start this as root, which NFS may squash.
[ "$(id -u)" != 0 ] || exec runuser -u slurm -- "$0" "$@"
# The folder comes from slurm.conf, because a deploy that is rolled back restores only that.
cd "$(sed -n 's/^StateSaveLocation=//p' "${SLURM_CONF:-/etc/slurm/slurm.conf}")"

# Listing the folder makes NFS ask its server what is in it.
exists() { ls >/dev/null && [ -e "$1" ]; }

case $1 in
before-head)
    # The heartbeat's last byte is the number of the controller that wrote it. The head is 0.
    exists heartbeat && [ "$(od -An -j15 -tu1 heartbeat)" -ne 0 ] || exit 0
    scontrol ping | grep -q '(backup.* is UP' || exit 0
    touch hand-back
    # This fails for the head's own controller, which is not running yet.
    scontrol shutdown slurmctld 2>/dev/null || true
    for _ in $(seq 60); do
        exists hand-back || exit 0
        sleep 1
    done
    echo "the backup controller has not shut down, so records of the jobs that it ran may be lost"
    exit 1
    ;;
before-backup)
    # A backup that starts without the cluster's id answers pings, but never takes over.
    exists clustername && exit 0
    echo "$PWD has no file clustername yet: the head's slurmctld has to run first"
    exit 1
    ;;
after-backup)
    exists hand-back || exit 0
    rm hand-back
    echo "control is back with the head; this failure only makes systemd start the backup again"
    exit 1
    ;;
esac
