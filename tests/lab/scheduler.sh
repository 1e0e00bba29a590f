# shellcheck shell=sh
# Runs an image's real slurmdbd and slurmctld, natively, in namespaces that die with this script.
#   $1 the disk    $2 a folder that becomes /mnt
# It prepares the machine and then waits. Entered from outside with the argument `start`, it starts
# afresh on the head's rendered files in /mnt/head; with `restart`, it keeps the queue and history.
# `register` takes the names of nodes.
set -eu

retry() {
    for _ in $(seq 600); do
        timeout 2 "$@" >/dev/null 2>&1 && return
        sleep 0.1
    done
    tail /var/log/slurm/*.log >&2
    "$@"
}

prepare_machine() {
    mknod -m 666 /dev/null c 1 3
    mknod -m 666 /dev/urandom c 1 9
    for number in $(seq 0 15); do mknod "/dev/nvidia$number" c 1 3; done
    ip link set lo up
    sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf
    useradd --uid 2001 ada
    useradd --uid 2002 grace
    install -d -o munge /run/munge
    install -d -o mysql /run/mysqld
    install -d -o slurm /run/slurmctld /run/slurmdbd /var/log/slurm
    rm -f /etc/munge/munge.key
    runuser -u munge -- sh -c '/usr/sbin/mungekey --create && /usr/sbin/munged'
    mariadbd --user=mysql --innodb-use-native-aio=0 --innodb-flush-log-at-trx-commit=0 \
        >/dev/null 2>&1 &
    retry mariadb -e "GRANT ALL ON slurm_acct_db.* TO slurm@localhost IDENTIFIED BY 'not-a-secret'"
}

stop_daemons() {
    for daemon in slurmctld slurmdbd; do
        pkill "-$1" -x $daemon || continue
        retry sh -c "! pgrep -x $daemon"
    done
}

start_daemons() {
    hostname "$1"
    ip address replace "$2/32" dev lo
    rm -rf /etc/slurm/* /var/log/slurm/*
    cp -r /mnt/head/* /
    while read -r name uid; do
        grep -q "^$name:" /etc/passwd || echo "$name:x:$uid:100::/:/bin/sh" >>/etc/passwd
    done </mnt/users
    echo 127.0.0.1 localhost >>/etc/hosts
    sed -i 's/<secret.*>/not-a-secret/' /etc/slurm/slurmdbd.conf /etc/slurm/database.cnf
    chown slurm: /etc/slurm/slurmdbd.conf
    slurmdbd -D >/dev/null 2>&1 &
    retry sacctmgr -n list cluster
    [ ! -e /mnt/head/etc/rackwright/policy.json ] || /usr/local/sbin/slurm-policy prepare
    slurmctld -D >/dev/null 2>&1 &
    retry sh -c 'scontrol ping | grep UP'
    [ ! -e /mnt/head/etc/rackwright/policy.json ] || retry /usr/local/sbin/slurm-policy apply
}

# The controller restricts a node's cores when it registers, so a real slurmd does that once.
register() {
    port=7000
    for node in "$@"; do
        port=$((port + 1))
        folder=$(mktemp -d)
        cp /etc/slurm/*.conf "$folder"
        # The host's cgroups are kept out of reach.
        echo CgroupPlugin=disabled >"$folder/cgroup.conf"
        sed -Ei '/^(Prolog|Task|Proctrack|JobAcct|JobContainer|Slurmd[SPL])/d' "$folder/slurm.conf"
        printf '%s\n' ProctrackType=proctrack/linuxproc SlurmdPort=$port \
            "SlurmdSpoolDir=$folder" "SlurmdPidFile=$folder/pid" >>"$folder/slurm.conf"
        sed -Ei 's/ MemSpecLimit=[0-9]+//' "$folder/slurm.conf"
        SLURM_CONF=$folder/slurm.conf slurmd -D -b -N "$node" >"/var/log/slurm/$node.log" 2>&1 &
    done
    for node in "$@"; do
        retry sh -c "scontrol show node $node | grep 'RestrictedCoresPerGPU=.*([0-9]'"
    done
    pkill -KILL -x slurmd
    # POWER_DOWN_FORCE would hide the nodes from backfill.
    scontrol update NodeName="$(echo "$@" | tr ' ' ,)" State=POWER_DOWN
    retry sh -c '! sinfo -hN -O StateComplete:80 | grep -v powered_down'
}

case $1 in
inside)
    prepare_machine
    touch /mnt/ready
    wait
    ;;
start)
    stop_daemons KILL
    rm -rf /var/lib/slurm/slurmctld
    install -d -o slurm /var/lib/slurm/slurmctld
    mariadb -e "DROP DATABASE IF EXISTS slurm_acct_db; CREATE DATABASE slurm_acct_db"
    start_daemons "$2" "$3"
    ;;
register)
    shift
    register "$@"
    ;;
restart)
    stop_daemons TERM
    start_daemons "$2" "$3"
    ;;
*)
    # shellcheck source=/dev/null
    . "$(dirname "$0")/enter_chroot.sh"
    ;;
esac
