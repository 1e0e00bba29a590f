"""Openings in firewalld: policies of our own, which come before the site's zones and edit none."""

import ipaddress
from collections.abc import Iterator

from rackwright.rolekit.resources import File, Phase, Resource, Service
from rackwright.rolekit.templates import template
from rackwright.roles.firewall.openings import Openings

# This is no unit, only a name for the reload, so a site's role can still declare firewalld.
RULES = "firewalld-rules"
# Unlike `systemctl reload`, this waits until the new rules hold, and fails if they do not.
_RELOAD = ("sh", "-c", "! systemctl -q is-active firewalld || firewall-cmd --reload")


def resources(openings: Openings) -> Iterator[Resource]:
    sources = [("source", network) for network in openings.networks]
    yield _policy("rackwright", "HOST", sources, openings.ports)
    if openings.forwarded:
        both_ways = [
            (end, pods) for pods in openings.forwarded for end in ("source", "destination")
        ]
        yield _policy("rackwright-pods", "ANY", both_ways, ())
        yield _pod_zone(openings.forwarded)
    yield Service(RULES, Phase.ACCESS, site_owned=True, reload=_RELOAD)


def _pod_zone(pods: tuple[str, ...]) -> File:
    """A zone for the pods' networks.

    firewalld applies no policy to forwarded traffic unless one of its ends is in a zone.
    """
    # No two zones may have the same source, and one of the site's may have the whole network.
    # So our zone lists the two halves of each network.
    halves = [half for network in pods for half in ipaddress.ip_network(network).subnets()]
    text = template(__file__, "zone.xml.j2", sources=halves)
    path = "/etc/firewalld/zones/rackwright-cni.xml"
    return File(path, text, reloads=(RULES,), phase=Phase.ACCESS)


def _policy(name: str, egress: str, rules: list[tuple[str, str]], ports: tuple[int, ...]) -> File:
    text = template(__file__, "policy.xml.j2", egress=egress, rules=rules, ports=ports)
    return File(f"/etc/firewalld/policies/{name}.xml", text, reloads=(RULES,), phase=Phase.ACCESS)
