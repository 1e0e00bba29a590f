#!/bin/sh
# shellcheck shell=sh
# Managed by rackwright. Moves control from the backup controller to the head's, with all its state.
#   hand-back ask STATE_FOLDER       on the head, before slurmctld starts
#   hand-back answer STATE_FOLDER    on the backup, after slurmctld has ended
#
# Since Slurm 24.11, a backup says that it has handed back before it has saved its state. The head
# may then start without the accounting records of the jobs that ran meanwhile, and they are lost.
# A backup that has had control also forgets the cluster's id, and so cannot take over again.
# So the head has the backup shut down, and waits until it has. systemd then starts it afresh.
set -eu
# Older releases start this as root, which NFS may squash.
[ "$(id -u)" != 0 ] || exec runuser -u slurm -- "$0" "$@"
cd "$2"
request=hand-back

if [ "$1" = answer ]; then
    [ -e $request ] || exit 0
    rm $request
    echo "control is back with the head; this failure only makes systemd start the backup again"
    exit 1
fi

# The heartbeat's last byte is the number of the controller that wrote it. The head is 0.
[ -e heartbeat ] && [ "$(od -An -j15 -tu1 heartbeat)" -ne 0 ] || exit 0
scontrol ping | grep -q '(backup.* is UP' || exit 0
touch $request
# This fails for the head's own controller, which is not running yet.
scontrol shutdown slurmctld 2>/dev/null || true
for _ in $(seq 60); do
    # Opening the file makes NFS ask its server, and `test -e` would not.
    cat $request 2>/dev/null || exit 0
    sleep 1
done
echo "the backup controller has not shut down, so records of the jobs that it ran may be lost"
exit 1
