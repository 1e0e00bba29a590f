#!/bin/sh
# shellcheck shell=sh
# Managed by rackwright. Runs before each start of slurmctld: drop-empty-scripts STATE_FOLDER
#
# Slurm does not flush a new job's script and environment to disk, so a power cut can leave them
# empty, and slurmctld then dies each time that it starts the job. Without its folder, the job
# alone fails, with "Script for JobId=N lost" in the log.
set -eu
# Older releases start this as root, which NFS may squash.
[ "$(id -u)" != 0 ] || exec runuser -u slurm -- "$0" "$@"
cd "$1"
# Files that are seconds old may belong to a job that the other controller is still writing.
find . -maxdepth 3 -path './hash.*/job.*/*' \( -name script -o -name environment \) \
    -empty ! -newermt '10 seconds ago' -printf '%h\n' | sort -u | while read -r folder; do
    echo "job ${folder##*.} lost its script in a crash, and will fail"
    mkdir -p damaged
    mv --backup=numbered --no-target-directory "$folder" "damaged/${folder##*/}"
done
