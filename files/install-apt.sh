# shellcheck shell=sh
# Installs the packages named, without starting their daemons: those are not configured yet.
# With $0 set to "update", it only refreshes the lists, and every repository has to answer.
# rackwright/rolekit/installing.py sets $time_daemons above this text.
set -eu
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 RACKWRIGHT_INSTALLING=1
export APT_LISTCHANGES_FRONTEND=none APT_LISTBUGS_FRONTEND=none LC_ALL=C
patience=1200
deadline=$(($(date +%s) + patience))
work=$(mktemp -d)
policy=/usr/sbin/policy-rc.d
is_policy_ours=
trap 'rm -rf "$work" ${is_policy_ours:+$policy}' EXIT

# Runs a command, and again for as long as another package manager holds one of the locks.
# Its output is left in $said.
patiently() {
    until said=$("$@" 2>&1); do
        case $said in
        *"Could not get lock"* | *"locked by "*) ;;
        *) return 1 ;;
        esac
        [ "$(date +%s)" -lt "$deadline" ] ||
            fail "another package manager has been at work for $((patience / 60)) minutes" \
                "let that process finish, or end it; then deploy again"
        sleep 5
    done
}

fail() {
    printf '%s\n' "$said" "$1" "${2:+fix: $2}" >&2
    exit 100
}

# The journal is not empty while dpkg works, or after a crash. Only the lock tells which.
finish_interrupted_dpkg() {
    [ -z "$(ls -A /var/lib/dpkg/updates)" ] || patiently dpkg --force-confold --configure -a ||
        fail "dpkg cannot finish an earlier installation" \
            "mend or remove the package that it names; then deploy again"
}

# Somebody else's broken repository need not stop us, but one from the inventory does:
# apt would take a package of the same name from elsewhere.
update_lists() {
    patiently apt-get -qq update --error-on=any && return
    [ "$0" != update ] || fail "a repository cannot be read" "correct it, or remove it"
    complaints=$said
    eval "$(apt-config shell folder Dir::Etc::SourceParts/d)"
    mkdir "$work/ours"
    find "${folder:?}" -name 'rackwright-*' -exec cp -t "$work/ours" {} +
    patiently apt-get -qq update --error-on=any --no-list-cleanup \
        -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/ours" ||
        fail "a repository from the inventory cannot be read" "correct its url or key"
}

install() {
    finish_interrupted_dpkg
    patiently apt-get -qq -o Dpkg::Options::=--force-confold -o Dpkg::Use-Pty=0 \
        install --no-install-recommends "$@"
}

# The policy acts only under the variable above, so one that a crash leaves behind is harmless.
if [ ! -e $policy ] || grep -q RACKWRIGHT_INSTALLING $policy; then
    is_policy_ours=yes
    # shellcheck disable=SC2016
    printf '#!/bin/sh\n[ -z "$RACKWRIGHT_INSTALLING" ] || exit 101\n' >$policy
    chmod 755 $policy
fi

complaints=
update_lists
[ "$0" != update ] || exit 0
complaints=${complaints:-$said}
install --no-remove "$@" && exit

case $said in
*"dpkg was interrupted"*)
    # The package manager that we waited for has crashed.
    install --no-remove "$@" && exit
    ;;
esac
case $said in
*"remove is disabled"*)
    # chrony replaces another time daemon. Nothing else is ever removed.
    plan=$(apt-get --simulate install --no-install-recommends "$@")
    others=$(echo "$plan" | awk '$1 == "Remv" || $1 == "Purg" { print $2 }' |
        grep -Evx "${time_daemons:?}" | xargs)
    [ -z "$others" ] || fail "the installed $others would have to go" \
        "if this node can do without, run \`apt-get remove $others\` there; then deploy again"
    install "$@" && exit
    ;;
esac
case $said in
*"Unable to locate"* | *"no installation candidate"* | *"Failed to fetch"*)
    fail "$complaints" "give the node a mirror that it can reach, or set packages.proxy"
    ;;
esac
fail "apt could not install the packages"
