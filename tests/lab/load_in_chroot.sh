# Starts an image's real daemons on rendered files, natively, in namespaces that die with it.
#   $1 the disk    $2 a folder with one rendered example in each subfolder
# Each example has a file `plan`: first "HEAD ADDRESS", then "NODE TOPOLOGY" for each node group.
set -eu
[ "$1" = inside ] || . "$(dirname "$0")/enter_chroot.sh"
examples=$2

retry() {
    for _ in $(seq 240); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.25
    done
    "$@"
}

prepare_policy() {
    mkdir -p /etc/rackwright
    cp "$head/etc/rackwright/policy.json" /etc/rackwright/
    "$head/usr/local/sbin/slurm-policy" prepare >>policy.txt
}

# Each line of `submissions` is a user and options of sbatch.
try_policy() {
    "$head/usr/local/sbin/slurm-policy" apply >>policy.txt
    "$head/usr/local/sbin/slurm-policy" plan >policy-left.txt
    [ "$start" = second ] || return 0
    sshare -anP -o Account,User,RawShares >shares.txt
    # The refusals below are logged as errors.
    cp slurmctld.log slurmctld.clean
    while read -r user options; do
        if job=$(runuser -u "$user" -- sbatch --parsable -D /tmp $options --wrap true 2>said); then
            squeue -hj "$job" -o '%q %P' | tr '\n' ' '
        fi
        tr '\n' ' ' <said
        echo
    done <submissions >submitted.txt
}

mknod -m 666 /dev/null c 1 3
mknod -m 666 /dev/urandom c 1 9
for n in $(seq 0 15); do mknod /dev/nvidia$n c 1 3; done
ip link set lo up
useradd --uid 2001 ada
useradd --uid 2002 grace
install -d -o munge /run/munge
install -d -o mysql /run/mysqld
install -d -o slurm /run/slurmctld /run/slurmdbd
runuser -u munge -- sh -c '/usr/sbin/mungekey --create && /usr/sbin/munged'

for example in "$examples"/*/; do
    cd "$example"
    read -r head address <plan
    hostname "$head"
    ip address replace "$address/32" dev lo
    cp "$head/etc/hosts" /etc/hosts
    echo 127.0.0.1 localhost >>/etc/hosts
    rm -rf /etc/slurm/* /var/lib/slurm/slurmctld/* /var/log/slurm/*
    cp -r "$head"/etc/slurm/* /etc/slurm/
    cp -r "$head"/usr/local /usr/
    sed -i 's/<secret.*>/not-a-secret/' /etc/slurm/slurmdbd.conf
    chown slurm: /etc/slurm/slurmdbd.conf

    cp "$head"/etc/mysql/mariadb.conf.d/* /etc/mysql/mariadb.conf.d/
    mariadbd --user=mysql --innodb-use-native-aio=0 >/dev/null 2>&1 &
    database=$!
    retry mariadb -e "DROP DATABASE IF EXISTS slurm_acct_db; CREATE DATABASE slurm_acct_db;
        GRANT ALL ON slurm_acct_db.* TO slurm@localhost IDENTIFIED BY 'not-a-secret'"
    # The second start's logs are kept: a very first start also reports that it has no state.
    for start in first second; do
        slurmdbd -D >slurmdbd.log 2>&1 &
        accounting=$!
        retry sacctmgr -n list cluster
        [ ! -e "$head/etc/rackwright/policy.json" ] || prepare_policy
        slurmctld -D >slurmctld.log 2>&1 &
        controller=$!
        retry sh -c 'scontrol ping | grep UP'
        sinfo -hN -o '%N %c %m %G' >sinfo.txt
        [ ! -e "$head/etc/rackwright/policy.json" ] || try_policy
        for daemon in $controller $accounting; do
            kill "$daemon"
            wait "$daemon" || true
        done
    done
    [ ! -e slurmctld.clean ] || mv slurmctld.clean slurmctld.log
    kill -KILL $database
    wait

    tail -n +2 plan | while read -r node topology; do
        rm -rf /etc/rackwright
        cp -r "$node"/etc/slurm "$node"/etc/lab "$node"/etc/rackwright /etc/
        cp -r "$node"/usr/local /usr/
        /usr/local/lib/rackwright/prepare-gpus /etc/rackwright /run/rackwright
        # The host's cgroups are kept out of reach, and only this plugin loads without any.
        sed -i 's,^CgroupPlugin=.*,CgroupPlugin=cgroup/v1,' /etc/slurm/cgroup.conf
        HWLOC_SYNTHETIC=$topology slurmd -G -N "$node" >"slurmd-$node.log" 2>&1 ||
            echo "error: slurmd exited with $?" >>"slurmd-$node.log"
    done
done
