#!/bin/sh
# Managed by rackwright. Runs each step in /etc/rackwright/health.d; one that fails prints why.
#   node-health                     reports, also the lines "not checked: ..." of steps that pass
#   node-health --before-job NODE   also drains a sick node
#   node-health --watch NODE        also resumes it, once it has been well for long enough
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
mode=${1:-} node=${2:-}
ours="rackwright health:"
state=/var/lib/rackwright-health

view() { sinfo -ahN -n "$node" -O StateComplete:80,Reason:200; }
drain() { scontrol update NodeName="$node" State=DRAIN Reason="$1"; }
# Not RESUME, which would also lift a DOWN that the controller has set.
undrain() { scontrol update NodeName="$node" State=UNDRAIN; }
[ ! -e /etc/rackwright/health-scheduler.sh ] || . /etc/rackwright/health-scheduler.sh

fault='' passed=''
for step in /etc/rackwright/health.d/*; do
    [ -x "$step" ] || continue
    if ! said=$("$step" "$mode" 2>&1); then
        fault=${said:-${step##*/} failed}
        break
    fi
    passed="$passed
$said"
done
[ -z "$fault" ] || echo "$fault"
if [ -z "$mode" ]; then
    [ -z "$fault" ] || exit 1
    printf '%s\n' "$passed" | grep '^not checked: '
    exit 0
fi
# Slurm's own drain for a job that outlived SIGKILL is lifted when all such jobs have gone.
if [ -z "$fault" ] && [ "$mode" = --watch ] && [ -d $state/stuck ]; then
    # The controller drains the node only after the note is written, so a new note waits a minute.
    for note in $(find $state/stuck -type f -mmin +1); do
        # grep ends with 2 if a process ends under it, so only what it prints counts.
        [ -n "$(grep -ls "/job_${note##*/}/" /proc/[0-9]*/cgroup)" ] || rm "$note"
    done
    if [ -z "$(ls $state/stuck)" ]; then
        case $(view) in
        "") ;;
        *"Kill task failed"*) undrain && rmdir $state/stuck && echo "the stuck job has gone" ;;
        *) rmdir $state/stuck ;;
        esac
    fi
fi
# A well node asks the controller nothing.
[ -n "$fault" ] || { [ "$mode" = --watch ] && [ -e $state/drained ]; } || exit 0

mkdir -p $state
exec 9>$state/lock
flock -w 20 9
now=$(date +%s)
view=$(view)
[ ! -s $state/relapses ] || read -r relapses resumed <$state/relapses
[ $((now - ${resumed:-0})) -lt 3600 ] || relapses=0

if [ -n "$fault" ]; then
    echo "$now" >$state/drained
    case $view in
    *"$ours $fault"*) ;;
    *"$ours"* | *"Prolog error"*) drain "$ours $fault" ;;
    *drain*) ;; # an admin's drain keeps its reason
    *) drain "$ours $fault" ;;
    esac
    [ "$mode" != --watch ] || exit 0
    # slurmd cancels a batch job whose launch reaches it only after the prolog has failed.
    sleep 3
    exit 1
fi

# Each relapse within an hour doubles the wait, so a flapping node stays out.
read -r last_sick <$state/drained
[ $((now - ${last_sick:-0})) -ge $((20 << relapses)) ] || exit 0
case $view in
"") exit 0 ;;
*"$ours"*)
    undrain || exit 0
    echo "$((relapses < 7 ? relapses + 1 : 7)) $now" >$state/relapses
    echo "the node is well again"
    ;;
esac
rm -f $state/drained
