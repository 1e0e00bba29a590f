#!/bin/sh
# shellcheck shell=sh
# Prints what would go wrong once rackwright's prolog and epilog run every step in their folders.
#   $1 Slurm's folder; then for each hook, its key in slurm.conf, its name and the site's programs
# A line is "loop HOOK PROGRAM" or "unasked HOOK STEP".
folder=$1
shift

is_ours() {
    head -n 5 "$1" 2>/dev/null | grep -q 'Managed by rackwright'
}

# Whether the slurm.conf that is there now names a program, by its path or by a pattern.
runs_already() {
    sed -n "s/^[[:space:]]*$1[[:space:]]*=[[:space:]]*\"\{0,1\}\([^\" #]*\).*/\1/Ip" \
        "$folder/slurm.conf" 2>/dev/null | while read -r pattern; do
        # shellcheck disable=SC2254
        case $2 in $pattern) echo yes ;; esac
    done | grep -q yes
}

while [ $# -gt 0 ]; do
    key=$1 hook=$2 programs=$3
    shift 3
    for program in $programs; do
        if [ -f "$program" ] && sed 's/\(^\|[[:space:]]\)#.*//' "$program" | grep -qF "$folder/$hook.d"; then
            echo "loop $hook $program"
        fi
    done
    # After the first deploy, and on a new machine, a step in the folder was put there to be run.
    is_ours "$folder/$hook" && continue
    [ -e "$folder/slurm.conf" ] || [ -n "$programs" ] || continue
    for step in "$folder/$hook.d"/*; do
        if [ -x "$step" ] && ! is_ours "$step" && ! runs_already "$key" "$step"; then
            echo "unasked $hook $step"
        fi
    done
done
