# shellcheck shell=sh disable=SC2086,SC2154,SC1091
# Runs dnf with the inventory's proxy and repositories. RPM starts no daemon.
#   PACKAGE...               installs these
#   --reinstall PACKAGE...   the same, and installs anew those that are there at the same version
#   --module STREAM          enables a module's stream
#   --dnf VERB...            runs any other command of dnf's
# rackwright/rolekit/installing.py sets $repository_packages above this text, and $only, which
# holds the options that choose repositories.
set -euf

replaced=no
if [ -e /etc/rackwright/dnf.sh ]; then
    . /etc/rackwright/dnf.sh
    case $only in --disablerepo=*) replaced=yes ;; esac
fi

# dnf waits for another dnf, but it fails at once while rpm or PackageKit is in a transaction.
wait_for_rpm() {
    lock=$(rpm --eval '%{_rpmlock_path}')
    take='import fcntl, sys; fcntl.lockf(open(sys.argv[1], "a"), fcntl.LOCK_EX)'
    timeout 600 python3 -I -c "$take" "$lock" && return
    echo "another program has held $lock for 10 minutes; lslocks names it" >&2
    exit 1
}

run_dnf() {
    wait_for_rpm
    log=/var/log/dnf.rpm.log
    old_lines=$(grep -sc '' $log || true)
    dnf --assumeyes --quiet --setopt=exit_on_lock=False $only "$@" && return
    # What a package's own script has printed is only in this log.
    tail -n "+$((${old_lines:-0} + 1))" $log | grep -v -e SUBDEBUG -e '--- logging' -e '^$' >&2
    exit 1
}

# Without --refresh, dnf would go by a list of packages that is up to two days old.
install() {
    run_dnf --refresh --setopt=install_weak_deps=False install "$@"
}

# These packages add repositories, such as EPEL. Each entry is NAME=NAME or NAME=URL.
add_repositories() {
    for entry in $repository_packages; do
        origin=$(echo "${entry#*=}" | sed "s/{arch}/$(uname -m)/g")
        rpm --quiet -q "${entry%%=*}" || install "$origin"
    done
}

case ${1:-} in
--dnf)
    shift
    run_dnf "$@"
    exit
    ;;
--module)
    run_dnf module enable "$2"
    exit
    ;;
esac

[ $replaced = yes ] || add_repositories
present=
if [ "${1:-}" = --reinstall ]; then
    shift
    for package; do
        case $package in /*) name=$(rpm --nosignature -qp "$package") ;; *) name=$package ;; esac
        ! rpm --quiet -q "$name" || present="$present $package"
    done
fi
[ $# = 0 ] || install "$@"
[ -z "$present" ] || run_dnf reinstall $present
