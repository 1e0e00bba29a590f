"""Openings in ufw: rules ahead of the site's, with a comment so that only ours are removed."""

from collections.abc import Iterator
from typing import NamedTuple

from rackwright.rolekit.observed import Blocker
from rackwright.rolekit.resources import Action, Command, Phase, Task
from rackwright.roles.firewall.openings import Openings
from rackwright.roles.firewall.survey import Survey

_COMMENT = "rackwright"
_OUR_MARK = f"comment={_COMMENT.encode().hex()}"
_ANYWHERE = ("0.0.0.0/0", "::/0")


class Rule(NamedTuple):
    direction: str  # in, out or route
    source: str = "any"
    target: str = "any"
    tcp_port: str = "any"

    def command(self, verb: str) -> tuple[str, ...]:
        """The ufw command that adds or removes this rule. ``verb`` is prepend or delete."""
        if self.direction == "route":
            start: tuple[str, ...] = ("ufw", "route", verb, "allow")
        else:
            start = ("ufw", verb, "allow", self.direction)
        port = () if self.tcp_port == "any" else ("port", self.tcp_port, "proto", "tcp")
        return (*start, "from", self.source, "to", self.target, *port, "comment", _COMMENT)

    def __str__(self) -> str:
        if self.tcp_port != "any":
            return f"port {self.tcp_port}"
        kind = "forwarding" if self.direction == "route" else "traffic"
        return f"{kind} to {self.target}" if self.source == "any" else f"{kind} from {self.source}"


def task(openings: Openings, found: Survey) -> Task:
    wanted, present = _wanted(openings, found), list(_present(found))
    known = {rule for rule, _, _ in present}
    ours = dict.fromkeys(rule for rule, _, is_ours in present if is_ours)
    # New rules are added before old ones are deleted, so that no node is shut out in between.
    actions = []
    for rule in wanted:
        if rule not in known:
            actions.append(Action(f"allow {rule} in ufw", (Command(rule.command("prepend")),)))
    for rule in ours:
        if rule not in wanted:
            delete = Command(rule.command("delete"))
            actions.append(Action(f"no longer allow {rule} in ufw", (delete,), disrupts=True))
    return Task("firewall: ufw", Phase.ACCESS, (), lambda _: actions)


def blockers(openings: Openings, found: Survey) -> Iterator[Blocker]:
    """Blocks if one of the site's rules refuses exactly what the cluster needs.

    ufw keeps one rule for each match, so adding ours would overturn the site's.
    """
    wanted = _wanted(openings, found)
    refused = {rule for rule, verdict, _ in _present(found) if verdict in ("deny", "reject")}
    for rule in (rule for rule in wanted if rule in refused):
        yield Blocker(
            f"a rule in ufw refuses {rule}, which the cluster needs",
            "find it with `ufw status numbered`, and run `ufw delete NUMBER`",
        )


def _wanted(openings: Openings, found: Survey) -> list[Rule]:
    rules = [Rule("in", source=network) for network in openings.networks]
    rules += [Rule("in", tcp_port=str(port)) for port in openings.ports]
    if found.ufw_filters_outgoing:
        rules += [Rule("out", target=network) for network in openings.networks]
    for pods in openings.forwarded:
        rules += [Rule("route", source=pods), Rule("route", target=pods)]
    return rules


def _present(found: Survey) -> Iterator[tuple[Rule, str, bool]]:
    """Each rule of a kind that we write, with its verdict and whether it is ours."""
    for words in found.ufw_rules:
        fields = ["any" if w in _ANYWHERE else w for w in words if not w.startswith("comment=")]
        match fields:
            case [action, protocol, port, target, "any", source, "in" | "out" as direction]:
                if protocol == ("any" if port == "any" else "tcp"):
                    # An action looks like allow, allow_log or route:allow.
                    route, _, verdict = action.partition("_")[0].rpartition(":")
                    rule = Rule(route or direction, source, target, port)
                    yield rule, verdict, _OUR_MARK in words
