# shellcheck shell=sh
# add PORT LABEL RECORDS    labels a TCP port, unless the site has given it a label of its own
# drop PORT LABEL RECORDS   takes our label off, so that the policy's holds again
# The node is read here once more, because semanage may have been installed since the plan.
set -eu
verb=$1 port=$2 label=$3 records=$4

label_in() {
    printf '%s\n' "$1" | tr , ' ' | awk -v port="$port" '
        $2 == "tcp" { for (i = 3; i <= NF; i++) if ($i == port) { print $1; exit } }'
}

listing=$(semanage port --list --noheading --locallist)
local_label=$(label_in "$listing")

if [ "$verb" = drop ]; then
    [ "$local_label" != "$label" ] || semanage port --delete --proto tcp "$port"
    rm -f "$records/port-$port-$label"
    exit
fi

listing=$(semanage port --list --noheading)
present=${local_label:-$(label_in "$listing")}
[ "$present" != "$label" ] || exit 0
if [ -n "$local_label" ] && [ ! -e "$records/port-$port-$local_label" ]; then
    echo "this site has labelled port $port as $local_label; choose another port" >&2
    exit 1
fi

# The record comes first, so that a label is known to be ours after any crash.
mkdir -p "$records"
touch "$records/port-$port-$label"
if [ -z "$present" ]; then
    semanage port --add --proto tcp --type "$label" "$port"
else
    semanage port --modify --proto tcp --type "$label" "$port"
    rm -f "$records/port-$port-$present"
fi
