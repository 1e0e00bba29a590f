# In a chroot, gives the cluster `aurora` a real accounting database with $1 made-up runs over 15 days,
# the longest of $2 seconds. Then runs the rest of its arguments while slurmdbd is up.
set -eu
runs=$1 longest=$2
shift 2
retry() {
    for _ in $(seq 60); do
        "$@" >/dev/null 2>&1 && return
        sleep 0.5
    done
    "$@"
}
start_accounting() {
    slurmdbd -D >/tmp/slurmdbd.log 2>&1 &
    accounting=$!
    retry sacctmgr -n list cluster
}

ip link set lo up
ip address add 192.0.2.1/32 dev lo  # Slurm resolves no name without one
hostname localhost
install -d -o munge /run/munge
install -d -o mysql /run/mysqld
runuser -u munge -- sh -c '/usr/sbin/mungekey --create && /usr/sbin/munged'
mariadbd --user=mysql --innodb-use-native-aio=0 --innodb-buffer-pool-size=2G >/dev/null 2>&1 &
retry mariadb -e "CREATE DATABASE slurm_acct_db; GRANT ALL ON *.* TO slurm@localhost IDENTIFIED BY 'x'"
printf '[client]\nuser=slurm\npassword=x\n' >/etc/slurm/database.cnf
printf '%s\n' ClusterName=aurora SlurmctldHost=localhost >/etc/slurm/slurm.conf \
    AccountingStorageType=accounting_storage/slurmdbd
printf '%s\n' DbdHost=localhost PidFile=/tmp/slurmdbd.pid >/etc/slurm/slurmdbd.conf \
    StorageType=accounting_storage/mysql StorageUser=slurm StoragePass=x
chmod 600 /etc/slurm/slurmdbd.conf

start_accounting
{
    sacctmgr -i add cluster aurora
    sacctmgr -i add account vision,speech,others
    sacctmgr -i add user ada,grace,lin account=vision
    sacctmgr -i add user noor,omar account=speech
    sacctmgr -i add user ada,zoe account=others
} >/dev/null
kill $accounting
wait $accounting || true

# Every two rows are one requeued job. Some runs never started, some still run, some were suspended.
mariadb slurm_acct_db <<END
INSERT INTO tres_table (creation_time, id, type, name) VALUES
    (1, 1001, 'gres', 'gpu'), (1, 1002, 'gres', 'gpu:a100'), (1, 1003, 'gres', 'gpu:v100');
SET @now = UNIX_TIMESTAMP(), sql_mode = '';
INSERT INTO aurora_event_table (time_start, tres) VALUES (@now - 16 * 86400, '1=9999,1001=9999');
CREATE TEMPORARY TABLE people AS SELECT ROW_NUMBER() OVER (ORDER BY user, acct DESC) - 1 AS n,
    id_assoc, acct FROM aurora_assoc_table WHERE user NOT IN ('', 'root');
CREATE TEMPORARY TABLE runs AS SELECT seq, FLOOR(7 * POW(RAND(1), 1.8)) AS n,
    @now - FLOOR(15 * 86400 * RAND(22)) AS began, 1 + FLOOR($longest * POW(RAND(333), 3)) AS took,
    1 << FLOOR(3 * POW(RAND(4444), 2)) AS gpus, 1002 + (RAND(55555) < 0.35) AS kind FROM seq_1_to_$runs;
INSERT INTO aurora_job_table (job_db_inx, id_job, id_assoc, account, id_user, time_submit, time_eligible,
    time_start, time_end, time_suspended, state, tres_alloc)
SELECT seq, 1 + seq DIV 2, id_assoc, acct, 2001 + n, (began - 9000) DIV 2 * 2 + seq % 2, began - (seq * 37) % (900 * n + 600),
    IF(seq % 50 = 7, 0, began), IF(began + took < @now, began + took, 0), IF(seq % 40, 0, took DIV 3), 3,
    IF(seq % 10 = 3, '1=4', CONCAT('1=4,2=8000,4=1,1001=', gpus, ',', kind, '=', gpus))
FROM runs JOIN people USING (n) ORDER BY seq;
INSERT INTO aurora_suspend_table (job_db_inx, id_assoc, time_start, time_end)
SELECT job_db_inx, id_assoc, time_start + time_suspended, time_start + 2 * time_suspended
FROM aurora_job_table WHERE time_suspended;
END
[ $# != 0 ] || exit 0
start_accounting
"$@"
