# shellcheck shell=sh disable=SC2086
# With apt, moves a driver to the newest version of its own branch. $0 is the installer's script.
#   $1 the branch    $2 the pattern of a driver's package names
#   $3 the driver's packages    $4 the kernel's packages, if they have to move with it
set -euf
installer=$0 branch=$1 pattern=$2 own=$3 wanted=$4
of_branch="^([0-9]+:)?${branch}[.]"

sh -c "$installer" update
for name in $own; do
    # apt's own choice respects the node's pins, but it may be of another branch.
    version=$(apt-cache policy "$name" | awk -v v="$of_branch" '/Candidate:/ && $2 ~ v { print $2 }')
    [ -n "$version" ] ||
        version=$(apt-cache madison "$name" | awk -v v="$of_branch" '$3 ~ v { print $3; exit }')
    installed=$(dpkg-query -W -f '${Version}\n' "$name" | head -n 1)
    if dpkg --compare-versions "${version:-0}" gt "$installed"; then
        wanted="$wanted $name=$version"
    fi
done
[ -n "$wanted" ] || exit 0

# Older kernels' modules were built for the old libraries, so they may go. Nothing else may, and
# no other branch may arrive, as it does once Ubuntu has retired this one.
plan=$(apt-get --simulate --ignore-hold --no-install-recommends install $wanted)
surprises=$(echo "$plan" | awk -v pattern="$pattern" -v branch="$branch" '
    $1 == "Remv" && $2 !~ /^(linux-(modules|objects)-nvidia-.*[0-9][.][0-9]+[.]|nvidia-firmware-)/ {
        print "remove " $2
    }
    $1 == "Inst" && $2 ~ pattern && /[(]([0-9]+:)?[0-9][0-9][0-9][.]/ &&
        $0 !~ "[(]([0-9]+:)?" branch "[.]" { print "install " $2 }')
if [ -n "$surprises" ]; then
    printf 'apt cannot stay within branch %s. It would:\n%s\n' "$branch" "$surprises" >&2
    echo "to move to another branch, name it as nvidia.branch" >&2
    exit 1
fi
sh -c "$installer" install --remove --ignore-hold --allow-change-held-packages $wanted
