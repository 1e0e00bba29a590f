"""What survey.sh found of the firewalls that a node came with."""

import json
from dataclasses import dataclass, field
from typing import Any

from rackwright.rolekit.templates import node_program

PROBE = "firewall: survey"


def survey_command(names_to_resolve: list[str]) -> tuple[str, ...]:
    return ("sh", "-c", node_program(__file__, "survey.sh"), "-", *names_to_resolve)


@dataclass
class Survey:
    has_firewalld: bool = False
    has_ufw: bool = False
    ufw_filters_outgoing: bool = False
    # The words of each "tuple" comment, from which ufw itself reads its rules back.
    ufw_rules: list[list[str]] = field(default_factory=list)
    # The objects of `nft --json list ruleset`.
    ruleset: list[dict[str, Any]] = field(default_factory=list)
    # The iptables command is missing, or cannot work on those rules.
    lacks_iptables: bool = False
    addresses: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, output: str) -> "Survey":
        found = cls()
        for line in output.splitlines():
            match line.split(maxsplit=1):
                case ["firewalld"]:
                    found.has_firewalld = True
                case ["ufw"]:
                    found.has_ufw = True
                case ["ufw-filters-outgoing"]:
                    found.ufw_filters_outgoing = True
                case ["ufw-rule", rule]:
                    found.ufw_rules.append(rule.split())
                case ["ruleset", text]:
                    found.ruleset = json.loads(text)["nftables"]
                case ["lacks-iptables"]:
                    found.lacks_iptables = True
                case ["address", pair]:
                    name, address = pair.split()
                    # A node may still know its own name as loopback, which needs no opening.
                    found.addresses[name] = "127.0.0.1" if address.startswith("127.") else address
        return found
