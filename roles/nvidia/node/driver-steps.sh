# The steps that depend on the version that has just been installed. $0 is driver-state.sh.
set -eu
state=$0 step=$1
shift

built_for() {
    sh -c "$state" | awk -v kernel="$1" '$1 == "module" && $2 == kernel { print $3; exit }'
}

case $step in
build) # KERNEL...
    for kernel; do
        [ -n "$(built_for "$kernel")" ] || dkms autoinstall -k "$kernel" || true
        if [ -z "$(built_for "$kernel")" ]; then
            tail -q -n 5 /var/lib/dkms/nvidia*/*/build/make.log 2>/dev/null || true
            echo "DKMS built no NVIDIA module for kernel $kernel" >&2
            exit 1
        fi
    done
    ;;
match) # PACKAGE INSTALLER [VERSION]
    version=${3:-$(built_for "$(uname -r)")}
    if command -v apt-get >/dev/null; then
        sh -c "$2" install --allow-downgrades --allow-change-held-packages "$1=${version:?}-*"
    else
        sh -c "$2" dnf --dnf versionlock delete "$1"
        sh -c "$2" install "$1-${version:?}"
    fi
    ;;
hold) # PATTERN BRANCH INSTALLER [OTHER PACKAGE...]
    branch=$2 installer=$3
    names=$(sh -c "$state" - packages |
        awk -v name="$1" -v version="^([0-9]+:)?$2[.]" \
            '$1 == "installed" && $2 ~ name && $3 ~ version { print $2 }')
    shift 3
    set -- $names "$@"
    : "${1:?no package of driver branch $branch is installed}"
    if command -v apt-mark >/dev/null; then
        # apt-mark does not wait for a nightly update that is under way.
        for _ in $(seq 240); do
            said=$(apt-mark hold "$@" 2>&1) && exit
            case $said in *"locked by"* | *"Could not get lock"*) sleep 5 ;; *) break ;; esac
        done
        echo "$said" >&2
        exit 1
    else
        sh -c "$installer" dnf --dnf versionlock add "$@"
    fi
    ;;
esac
