from testinfra.host import Host

from rackwright.model import Node
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: any(gpus.mig for gpus in node.gpus))
def test_the_cards_are_divided(host: Host, node: Node) -> None:
    words = [line.split() for line in ask(host, "nvidia-smi fails", "nvidia-smi -L").splitlines()]
    found = sorted(line[1].partition(".")[0] for line in words if line[:1] == ["MIG"])
    profiles = [profile for gpus in node.gpus for profile in gpus.mig * gpus.count]
    # Only the part before the dot is compared: 1g of 1g.10gb.
    wanted = sorted(profile.partition(".")[0] for profile in profiles)
    assert found == wanted, f"the MIG slices are {found}, not {wanted}"


@on(lambda cluster, node: any(gpus.power_limit for gpus in node.gpus))
def test_power_limits_hold(host: Host, node: Node) -> None:
    query = "nvidia-smi --query-gpu=power.limit --format=csv,noheader,nounits"
    found = [line.partition(".")[0] for line in ask(host, "nvidia-smi fails", query).split()]
    for gpus in node.gpus:
        assert not gpus.power_limit or found.count(str(gpus.power_limit)) >= gpus.count, (
            f"the power limits are {', '.join(found)} W; {gpus.model} wants {gpus.power_limit}"
        )
