# As an ordinary user, in a folder of its own: everything a researcher does with a container.
#   $1 the image    $2 "pyxis" or "enroot" to run it in a job too, in that way
set -eu
image=$1 name=rackwright-check-$$
work=$(mktemp -d ~/.rackwright-check.XXXXXX)
outside=$(mktemp /tmp/rackwright-check.XXXXXX)
trap 'enroot remove -f "$name" >/dev/null 2>&1; rm -rf "$work" "$outside"' EXIT
cd "$work"

enroot import -o imported.sqsh "$image"
enroot create --name "$name" imported.sqsh
# Only the shell's own commands, so that the smallest image will do.
enroot start -r -w "$name" sh -c 'echo "echo ran in the container" >/script'
enroot export --output exported.sqsh "$name"
case $2 in
pyxis) set -- --container-image "$work/exported.sqsh" --container-mounts /tmp:/tmp ;;
enroot) set -- enroot start --mount /tmp:/tmp "$work/exported.sqsh" ;;
*) exit 0 ;;
esac

srun --immediate=60 --time=10 --job-name=rackwright-check "$@" \
    sh -c 'sh /script; echo >/tmp/mine; echo tmp holds /tmp/rackwright-check.* /tmp/mine'
