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
match) # PACKAGE INSTALLER
    version=$(built_for "$(uname -r)")
    if command -v apt-get >/dev/null; then
        sh -c "$2" install --allow-downgrades --allow-change-held-packages "$1=${version:?}-*"
    else
        dnf --quiet versionlock delete "$1" || true
        sh -c "$2" install "$1-${version:?}"
    fi
    ;;
hold) # PATTERN BRANCH
    names=$(sh -c "$state" - packages |
        awk -v name="$1" -v version="^([0-9]+:)?$2[.]" \
            '$1 == "installed" && $2 ~ name && $3 ~ version { print $2 }')
    if command -v apt-mark >/dev/null; then
        apt-mark hold ${names:?no package of driver branch $2 is installed}
    else
        dnf --quiet versionlock add ${names:?no package of driver branch $2 is installed}
    fi
    ;;
esac
