# Runs inside the Ceph root, with the lab's Ceph folder at /mnt.
#   create ADDRESS... | start | stop | file-system NAME | folder NAME PATH | any arguments of `ceph`
set -eu
cd /mnt
export CEPH_CONF=/mnt/ceph.conf HOME=/mnt

start() {
    for monitor in $(sed -n 's/^mon_host = //p' ceph.conf); do
        ip address replace "$monitor/24" dev lab
    done
    for data in "$@"; do
        daemon=${data#data/}
        [ ! -d "$data" ] || [ -e "run/$daemon.pid" ] ||
            "ceph-${daemon%%.*}" --id "${daemon#*.}" </dev/null >>log/start.log 2>&1
    done
}

new_daemon() {
    name=$1
    shift
    mkdir "data/$name"
    ceph auth get-or-create "$name" "$@" >"data/$name/keyring"
}

case $1 in
create)
    shift
    mkdir data run log
    fsid=$(cat /proc/sys/kernel/random/uuid)
    cat >ceph.conf <<END
[global]
fsid = $fsid
mon_host = $*
public_network = ${1%.*}.0/24
run_dir = /mnt/run
pid_file = /mnt/run/\$name.pid
log_file = /mnt/log/\$name.log
crash_dir = /mnt/log
mon_cluster_log_file = /mnt/log/cluster.log
mon_data = /mnt/data/\$name
mgr_data = /mnt/data/\$name
osd_data = /mnt/data/\$name
mds_data = /mnt/data/\$name
auth_allow_insecure_global_id_reclaim = false
mon_data_avail_crit = 1
mon_warn_on_pool_no_redundancy = false
mgr_initial_modules = iostat
osd_pool_default_size = 1
osd_pool_default_pg_num = 8
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
osd_op_queue = wpq
osd_memory_target = 1G
bluestore_block_size = 8G
bluestore_block_create = true
[client.admin]
keyring = /mnt/keyring
END
    ceph-authtool keyring --create-keyring --gen-key --name mon. --cap mon 'allow *'
    ceph-authtool keyring --gen-key --name client.admin \
        --cap mon 'allow *' --cap mgr 'allow *' --cap osd 'allow *' --cap mds 'allow *'
    monmaptool --create --fsid "$fsid" monmap
    for address; do
        monmaptool --addv "m${address##*.}" "[v2:$address:3300,v1:$address:6789]" monmap
    done
    for address; do ceph-mon --mkfs --id "m${address##*.}" --monmap monmap --keyring keyring; done
    start data/mon.*
    new_daemon mgr.x mon 'allow profile mgr' osd 'allow *' mds 'allow *'
    ceph osd new "$fsid"
    new_daemon osd.0 mon 'allow profile osd' mgr 'allow profile osd' osd 'allow *'
    ceph-osd --id 0 --mkfs --osd-uuid "$fsid"
    start data/mgr.* data/osd.*
    ;;
start) start data/mon.* data/mgr.* data/osd.* data/mds.* ;;
stop)
    for file in run/*.pid; do
        [ ! -e "$file" ] || { kill -KILL "$(cat "$file")" || true; rm "$file"; }
    done
    ;;
file-system)
    ceph osd pool create "$2.meta"
    ceph osd pool create "$2.data"
    ceph fs new "$2" "$2.meta" "$2.data"
    new_daemon "mds.for-$2" mon 'allow profile mds' mgr 'allow profile mds' osd 'allow *' mds allow
    start "data/mds.for-$2"
    ;;
folder)
    python3 -c 'import cephfs, sys
files = cephfs.LibCephFS(conffile="ceph.conf")
files.mount(filesystem_name=sys.argv[1])
try: files.mkdirs(sys.argv[2], 0o755)
except cephfs.ObjectExists: pass
files.shutdown()' "$2" "$3"
    ;;
*) exec ceph --connect-timeout 60 "$@" ;;
esac
