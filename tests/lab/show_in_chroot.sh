# Starts an image's real slurmctld on each configuration, natively, in namespaces that die with it.
#   $1 the disk    $2 a folder with one /etc/slurm in each subfolder
# Each subfolder gets what scontrol shows. $2/qos lists the QOS that the configurations name.
set -eu
[ "$1" = inside ] || . "$(dirname "$0")/enter_chroot.sh"
cases=$2

# Until a command works, or the daemon with the given process id has ended.
await() {
    daemon=$1
    shift
    for _ in $(seq 600); do
        timeout 1 "$@" >/dev/null 2>&1 && return
        kill -0 "$daemon" || return
        sleep 0.1
    done
    return 1
}

mknod -m 666 /dev/null c 1 3
mknod -m 666 /dev/urandom c 1 9
ip link set lo up
# Without an address that is not loopback's, no name resolves.
ip address add 192.0.2.1/32 dev lo
sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf
echo 127.0.0.1 localhost >/etc/hosts
hostname localhost
install -d -o munge /run/munge
install -d -o mysql /run/mysqld
install -d -o slurm /run/slurmctld /run/slurmdbd /var/log/slurm
runuser -u munge -- sh -c '/usr/sbin/mungekey --create && /usr/sbin/munged'

mariadbd --user=mysql --innodb-use-native-aio=0 --innodb-flush-log-at-trx-commit=0 \
    >/dev/null 2>&1 &
await $! mariadb -e "CREATE DATABASE IF NOT EXISTS slurm_acct_db;
    GRANT ALL ON slurm_acct_db.* TO slurm@localhost IDENTIFIED BY 'not-a-secret'"
mkdir /etc/dbd
printf '%s\n' DbdHost=localhost SlurmUser=slurm StorageType=accounting_storage/mysql \
    StorageUser=slurm StoragePass=not-a-secret PidFile=/run/slurmdbd/pid >/etc/dbd/slurmdbd.conf
printf '%s\n' ClusterName=none SlurmctldHost=localhost \
    AccountingStorageType=accounting_storage/slurmdbd >/etc/dbd/slurm.conf
chown slurm /etc/dbd/slurmdbd.conf
chmod 600 /etc/dbd/slurmdbd.conf
SLURM_CONF=/etc/dbd/slurm.conf slurmdbd -D >"$cases/slurmdbd.log" 2>&1 &
await $! env SLURM_CONF=/etc/dbd/slurm.conf sacctmgr -n list cluster
SLURM_CONF=/etc/dbd/slurm.conf sacctmgr -i add qos "$(cat "$cases/qos")" >/dev/null

for case in "$cases"/*/; do
    cd "$case"
    read -r head address state <plan
    hostname "$head"
    ip address replace "$address/32" dev lo
    printf '%s\n' "127.0.0.1 localhost" "$address $head" | cat - hosts >/etc/hosts
    rm -rf /etc/slurm "$state"
    cp -r . /etc/slurm
    install -d -o slurm "$state"
    slurmctld -D >slurmctld.log 2>&1 &
    controller=$!
    await $controller sh -c 'scontrol ping | grep UP' || continue
    for what in node partition; do scontrol -ao show $what >$what.txt; done
    scontrol show config >config.txt
    kill -KILL $controller
    wait $controller || true
done
