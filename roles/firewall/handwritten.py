"""Recognises rules for nftables or iptables that would shut the other nodes out.

The site loads those from a file of its own, so the deploy cannot add to them. A table that
refuses by default is a blocker, unless a rule may accept the nodes by their address or interface.
"""

import ipaddress
from collections.abc import Iterator
from typing import Any

from rackwright.rolekit.observed import Blocker
from rackwright.roles.firewall.openings import Openings
from rackwright.roles.firewall.survey import Survey

Statement = dict[str, Any]
_SOURCE = {"payload": {"protocol": "ip", "field": "saddr"}}


def blockers(openings: Openings, found: Survey) -> Iterator[Blocker]:
    # ufw keeps its rules in iptables's table, beside any that the site has added.
    managed = {"rackwright", "firewalld", *(["filter"] if found.has_ufw else [])}
    rules = [item["rule"] for item in found.ruleset if item.get("rule", {}).get("expr")]
    networks = [n for n in openings.networks if ":" not in n and not n.startswith("127.")]
    for chain in (item["chain"] for item in found.ruleset if "chain" in item):
        family, table, name = chain["family"], chain["table"], chain["name"]
        if chain.get("hook") != "input" or family not in ("ip", "inet") or table in managed:
            continue
        in_table = [rule for rule in rules if (rule["family"], rule["table"]) == (family, table)]
        refuses_the_rest = chain.get("policy") == "drop" or any(
            _refuses_all(rule["expr"]) for rule in in_table if rule["chain"] == name
        )
        shut_out = [n for n in networks if not any(_admits(rule["expr"], n) for rule in in_table)]
        if not refuses_the_rest or not shut_out:
            continue
        if (family, table, name) == ("ip", "filter", "INPUT") and not found.lacks_iptables:
            command = f"iptables -I INPUT -s {','.join(shut_out)} -j ACCEPT"
        else:
            rule = f"ip saddr {{ {', '.join(shut_out)} }} accept"
            command = f"nft insert rule {family} {table} {name} '{rule}'"
        yield Blocker(
            f"the firewall's chain {name}, of table {family} {table}, shuts the other nodes out",
            f"run `{command}`, and add that rule to the file that loads the chain at boot",
        )


def _refuses_all(statements: list[Statement]) -> bool:
    """Whether a rule drops or rejects every packet that reaches it."""
    *before, verdict = statements
    # nft shows iptables's REJECT as an extension.
    refuses = verdict.keys() & {"drop", "reject"} or "REJECT" in str(verdict.get("xt"))
    return bool(refuses) and not _conditions(before)


def _admits(statements: list[Statement], network: str) -> bool:
    """Whether a rule may accept all that comes from a network, whatever its port."""
    *before, verdict = statements
    if maps := [step["vmap"] for step in statements if "vmap" in step]:
        return _is_interface(maps[0]["key"]) or maps[0]["key"] == _SOURCE
    matches = [step["match"] for step in _conditions(before) if "match" in step]
    # nft does not show what an iptables extension matches. If a rule has no other condition, the
    # extension is taken to match a port or an established connection.
    has_only_hidden_matches = not matches and bool(_conditions(before))
    if "accept" not in verdict or has_only_hidden_matches:
        return False
    return all(_may_match(match, network) for match in matches)


def _conditions(statements: list[Statement]) -> list[Statement]:
    return [step for step in statements if not step.keys() & {"counter", "log"}]


def _is_interface(expression: Statement) -> bool:
    return expression.get("meta", {}).get("key") in ("iif", "iifname")


def _may_match(match: Statement, network: str) -> bool:
    """Whether a rule's condition may be true for a new connection from a network, to any port."""
    left, right = match["left"], match["right"]
    if _is_interface(left):
        return bool(right != "lo" or match["op"] == "!=")
    if left == {"ct": {"key": "state"}}:
        return "new" in str(right)
    if left != _SOURCE:
        return False
    sources = right.get("set", [right]) if isinstance(right, dict) else [right]
    return match["op"] == "!=" or any(_may_contain(source, network) for source in sources)


def _may_contain(source: str | Statement, network: str) -> bool:
    if isinstance(source, dict) and "prefix" in source:
        source = "{addr}/{len}".format(**source["prefix"])
    if not isinstance(source, str) or source.startswith("@"):
        return True  # It is a range, or a named set.
    return ipaddress.IPv4Network(source).overlaps(ipaddress.IPv4Network(network))
