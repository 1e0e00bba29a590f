# Makes a home in folder $1 for each "name uid" on standard input. With $2 set, $1 must be mounted.
set -eu
[ -z "$2" ] || mountpoint "$1" >&2
cd "$1"

while read -r name uid; do
    [ ! -e "$name" ] || continue
    # Built aside, so that a crash never leaves a home that belongs to root.
    unfinished=$(mktemp -d ".$name.XXXXXX") && cp -R /etc/skel/. "$unfinished" &&
        chown -hR "$uid:$uid" "$unfinished" && mv -T "$unfinished" "$name" || {
        rm -rf "${unfinished:-}"
        echo "cannot make $1/$name: the server must let root on this node write there" >&2
        exit 1
    }
done
