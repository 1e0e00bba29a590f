#!/bin/sh
# Answers, under each of their names, for the programs that need a running daemon.
case ${0##*/} in
slurmctld) echo "Running as primary" && exec sleep 60 ;;
scontrol)
    case $* in
    ping) echo "Slurmctld(primary) at head is UP" ;;
    "show config") echo "AccountingStorageType = accounting_storage/slurmdbd" ;;
    esac
    ;;
sinfo) case $* in *StateComplete*) echo idle ;; esac ;;
mariadb) if [ $# = 0 ]; then cat >/run/database; else [ -e /run/database ]; fi ;;
systemctl)
    [ "$1" != --version ] || exec echo "systemd 257"
    verb= status=0 separator=
    for word; do
        case $word in -* | *,*) continue ;; esac
        [ "$verb" ] || { verb=$word; continue; }
        case $word in *.*) unit=/run/units/$word ;; *) unit=/run/units/$word.service ;; esac
        active=inactive enabled=disabled
        [ ! -e "$unit.active" ] || active=active
        [ ! -e "$unit.enabled" ] || enabled=enabled
        case $verb in
        enable) : >"$unit.enabled" ;;
        start | restart)
            : >"$unit.active"
            # The deploy reads back what this one unit does.
            [ "${unit##*/}" != rackwright-persistence.service ] || nvidia-smi -pm 1 >/dev/null
            ;;
        is-active) [ $active = active ] || status=3 ;;
        is-enabled) echo $enabled && [ $enabled = enabled ] || status=1 ;;
        show) printf "${separator}LoadState=loaded\nActiveState=$active\nUnitFileState=$enabled\n" ;;
        esac
        separator='\n'
    done
    exit $status
    ;;
esac
