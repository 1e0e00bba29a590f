#!/bin/sh
# shellcheck shell=sh
# Managed by rackwright. Runs after each start of slurmd: release-lost-jobs NODE SECONDS
#
# The controller sends a job's prolog to a node once. If slurmd was not listening, as after a
# crash, the job stays RUNNING for ever with no process, and holds its GPUs. Such a job is
# requeued, or cancelled if Slurm cannot requeue it.
set -eu
node=$1 pause=$2
started=$(systemctl show --value -p ExecMainStartTimestamp slurmd)
started=$(date -d "$started" +%s)

# A prolog has the job's number in its environment, and is followed by a slurmstepd.
has_a_process() {
    grep -qsza "^slurmstepd: \[$1\." /proc/[0-9]*/cmdline ||
        grep -qszax "SLURM_JOB_ID=$1" /proc/[0-9]*/environ
}

lost_jobs() {
    rows=$(SLURM_TIME_FORMAT=%s squeue -ah -t RUNNING -w "$node" -o '%A %S %r') || exit
    echo "$rows" | while read -r job start reason; do
        if [ "$reason" = Prolog ] && [ "$start" -le "$started" ] && ! has_a_process "$job"; then
            echo "$job"
        fi
    done
}

# The controller may still be trying to connect, so a job has to look lost twice.
suspects=$(lost_jobs)
[ -n "$suspects" ] || exit 0
sleep "$pause"
still=$(lost_jobs)
for job in $still; do
    echo "$suspects" | grep -qx "$job" || continue
    note="its launch was lost while slurmd on $node was down"
    echo "job $job: $note"
    scontrol update JobId="$job" AdminComment="$note" || true
    scontrol requeue "$job" || scancel "$job"
done
