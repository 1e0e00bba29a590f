#!/bin/sh
# shellcheck shell=sh
# Managed by rackwright. Prints the interface for IP over InfiniBand: ib0 if there is one, or else
# the first whose port is active. systemd names them after the adapter's slot, like ibp65s0.

# A new interface is called ib0 for a moment, until udev has renamed it.
udevadm settle --timeout=30 2>/dev/null
[ ! -e /sys/class/net/ib0 ] || exec echo ib0

first=
for interface in /sys/class/net/*; do
    # The link type of InfiniBand is 32. Only a partition's child interface has a parent.
    [ "$(cat "$interface/type" 2>/dev/null)" = 32 ] || continue
    [ ! -e "$interface/parent" ] || continue
    first=${first:-${interface##*/}}
    port=$(($(cat "$interface/dev_port") + 1))
    if grep -qs ': ACTIVE' "$interface"/device/infiniband/*/ports/$port/state; then
        exec echo "${interface##*/}"
    fi
done
# The subnet manager may come later. Until it does, the health check keeps jobs away.
echo "${first:?there is no interface for IP over InfiniBand}"
