#!/bin/sh
# Managed by rackwright. Sets again what a restart of the network or of nftables takes away.
while :; do
    nft list table ip rackwright-pods >/dev/null 2>&1 || nft -f "$1/pods.nft" || exit
    echo 1 >/proc/sys/net/ipv4/ip_forward
    ip -force -batch "$1/routes"
    sleep 60
done
