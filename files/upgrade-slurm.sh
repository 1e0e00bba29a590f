# The head's part of a Slurm upgrade, before and after its packages change.
set -eu
umask 077

case $1 in
save) # STATE_FOLDER
    folder=/var/backups/rackwright/before-slurm-upgrade-$(date +%Y%m%d-%H%M%S)
    mkdir -p "$folder"
    trap 'rm -rf "$folder"; systemctl start slurmdbd slurmctld' EXIT
    systemctl stop slurmctld
    systemctl stop slurmdbd
    mariadb-dump --single-transaction --databases slurm_acct_db >"$folder/accounting.sql"
    runuser -u slurm -- tar -C "$2" -c . >"$folder/queue.tar"
    sync "$folder"/*
    trap - EXIT
    echo "$folder"
    ;;
accounting)
    systemctl daemon-reload
    systemctl start slurmdbd
    until sacctmgr -n list cluster >/dev/null 2>&1; do
        if ! systemctl -q is-active slurmdbd; then
            journalctl -q -o cat -n 12 -u slurmdbd >&2
            exit 1
        fi
        sleep 2
    done
    ;;
esac
