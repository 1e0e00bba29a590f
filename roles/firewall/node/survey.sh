# shellcheck shell=sh
# Prints one fact on each line about the firewalls that a node came with. Changes nothing.
# The arguments are names of nodes, whose addresses such a firewall would need.
has_one=

if [ -d /etc/firewalld ] &&
    { systemctl -q is-active firewalld || systemctl -q is-enabled firewalld; }; then
    echo firewalld
    has_one=yes
fi

if [ -x /usr/sbin/ufw ] && grep -Eqi '^ENABLED="?yes' /etc/ufw/ufw.conf; then
    echo ufw
    has_one=yes
    grep -q '^DEFAULT_OUTPUT_POLICY="\?ACCEPT' /etc/default/ufw || echo ufw-filters-outgoing
    sed -n 's/^### tuple ###/ufw-rule/p' /etc/ufw/user.rules /etc/ufw/user6.rules || exit
fi

# Rules that somebody wrote by hand are looked at only before the first deploy.
if [ ! -e /var/lib/rackwright/manifest.json ] && [ -d /sys/module/nf_tables ] &&
    ruleset=$(nft --json list ruleset); then
    printf 'ruleset %s\n' "$ruleset"
    has_one=yes
    # nft can make a table with iptables's names, and iptables-legacy would not reach it.
    { iptables -V | grep -q nf_tables && iptables -S INPUT; } >/dev/null 2>&1 || echo lacks-iptables
fi

[ "$has_one" ] || exit 0
for name; do
    getent ahostsv4 "$name" | { read -r address _ && echo "address $name $address"; }
done
exit 0
