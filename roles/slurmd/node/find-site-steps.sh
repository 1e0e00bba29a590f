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

# The slurm.conf that is there now, and the files that it includes.
settings() (
    cd "$folder" && cat slurm.conf &&
        sed -n 's/^[[:space:]]*include[[:space:]]\+\([^ #]*\).*/\1/Ip' slurm.conf | xargs -r cat
) 2>/dev/null

# Whether the setting $1 names the program $2, by its path or by a pattern.
runs_already() {
    settings | sed -n "s/^[[:space:]]*$1[[:space:]]*=[[:space:]]*\"\?\([^\" #]*\).*/\1/Ip" |
        while read -r pattern; do
            # shellcheck disable=SC2254
            case $2 in $pattern) echo yes ;; esac
        done | grep -q yes
}

# Whether the program $1 names the folder $2 as a whole, outside its comments.
uses_folder() {
    [ -f "$1" ] && sed 's/\(^\|[[:space:]]\)#.*//' "$1" | grep -qE "$2/?([^[:alnum:]_./-]|\$)"
}

while [ $# -gt 0 ]; do
    key=$1 hook=$2 programs=$3
    shift 3
    for program in $programs; do
        if uses_folder "$program" "$folder/$hook.d"; then
            echo "loop $hook $program"
        fi
    done
    # After the first deploy, a step in the folder was put there to be run. So was one on a
    # machine with no slurm.conf and no program of the site's that could choose among the steps.
    is_ours "$folder/$hook" && continue
    [ -e "$folder/slurm.conf" ] || [ -e "$folder/$hook" ] || [ -n "$programs" ] || continue
    for step in "$folder/$hook.d"/*; do
        if [ -x "$step" ] && ! is_ours "$step" && ! runs_already "$key" "$step"; then
            echo "unasked $hook $step"
        fi
    done
done
