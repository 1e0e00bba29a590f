# shellcheck shell=sh
# Makes sure that a node can have one release of Slurm, and with dnf locks out the others.
# For apt, a preferences file does the locking.
#   $0 the installer's script    $1 apt or dnf    $2 the client's package    $3 the release
#   $4 dnf's list of locks, or for apt a file that records the result in the same form
set -euf
installer=$0 manager=$1 client=$2 release=$3 record=$4

install() {
    sh -c "$installer" install "$@"
}

# Each row is a package that is installed or on offer: its name, its version and its source.
if [ "$manager" = apt ]; then
    install
    offered=$(apt-cache madison "$client")
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Version}' "$client" 2>/dev/null || true)
    rows=$(
        echo "$offered" | awk '$NF == "Packages" { print $1, $3, "-" }'
        echo "$installed" | awk -v name="$client" '$1 == "installed" { print name, $2, "-" }'
    )
else
    plugin=python3-dnf-plugin-versionlock
    if rpm --quiet -q $plugin; then install; else install $plugin; fi
    format='%{name} %{version} %{source_name}'
    offered=$(install --dnf --refresh repoquery --qf "$format")
    installed=$(install --dnf repoquery --installed --qf "$format")
    rows=$(printf '%s\n' "$offered" "$installed")
fi
rows=$(echo "$rows" | sed -nE 's/^([^ ]+) ([0-9]+:)?([0-9]{2}[.][0-9]{2})[.][^ ]* /\1 \3 /p')

source=$(echo "$rows" | awk -v wanted="$client $release" '$1 " " $2 == wanted { print $3; exit }')
if [ -z "$source" ]; then
    others=$(echo "$rows" | awk -v name="$client" '$1 == name { print $2 }' | sort -u | xargs)
    echo "no repository offers $client at release $release; on offer: ${others:-none}" >&2
    echo "fix: add one that does under packages.repositories, or correct slurm.version" \
        "or slurm.packages" >&2
    exit 1
fi

# Every package that is built with Slurm is locked, or a later `dnf upgrade` would trip over the
# one that is not. The locks of an earlier release go, and all others stay.
mkdir -p "${record%/*}"
touch "$record"
{
    grep -Ev -e '-[0-9]{2}[.][0-9]{2}[.][*]-[*][.][*]$' "$record" || [ $? = 1 ]
    echo "$rows" | awk -v source="$source" -v release="$release" \
        '$3 == source { print $1 "-" release ".*-*.*" }' | sort -u
} >"$record.new"
chmod 644 "$record.new"
mv "$record.new" "$record"
