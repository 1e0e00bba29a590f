"""The reasons under which rackwright drains a node. Each command lifts only its own."""

BY_HAND = "rackwright drain: "
BY_INVENTORY = "rackwright out of service: "
FOR_SERVICE = "rackwright service: "
FOR_REBOOT = "rackwright: reboot"
FOR_HEALTH = "rackwright health:"

PROBE = "drains"
# The same lines, for Kubernetes's nodes.
CORDONS = "cordons"
QUERY = ("sinfo", "-ahN", "-O", "NodeList:0|,StateComplete:0|,Reason:0")


def parse(output: str) -> dict[str, str]:
    """The reasons of the drained nodes."""
    rows = (line.split("|", 2) for line in output.splitlines())
    return {row[0]: row[2].strip() for row in rows if len(row) == 3 and "drain" in row[1]}
