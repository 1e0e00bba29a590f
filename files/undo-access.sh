# arm SECONDS PATH...  saves the files, and has them put back in SECONDS; stdin then says what to restart
# keep                 cancels that
# undo                 puts them back now
set -eu
folder=/var/lib/rackwright/access
timer=rackwright-undo-access

case $1 in
arm)
    seconds=$2
    shift 2
    rm -rf $folder
    mkdir -p $folder/saved
    for path; do [ ! -e "$path" ] || cp -a --parents "$path" $folder/saved; done
    printf '%s\n' "$@" >$folder/paths
    cat - >$folder/restart
    cat >$folder/undo <<END
mv $folder/undo $folder/undone || exit
while read -r path; do
    if [ -e "$folder/saved\$path" ]; then cp -a "$folder/saved\$path" "\$path"; else rm -f "\$path"; fi
done <$folder/paths
sh $folder/restart
END
    systemctl stop $timer.timer 2>/dev/null || true
    systemd-run --quiet --collect --unit $timer --on-active="$seconds" \
        --timer-property=AccuracySec=1 sh $folder/undo
    ;;
keep)
    [ -e $folder/kept ] || mv $folder/undo $folder/kept
    systemctl stop $timer.timer || true
    ;;
undo)
    [ ! -e $folder/undo ] || sh $folder/undo
    systemctl stop $timer.timer || true
    ;;
esac
