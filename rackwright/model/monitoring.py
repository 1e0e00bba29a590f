"""The `monitoring:` section, and what its roles have to agree on."""

import re
from typing import Annotated

from rackwright.common.errors import BadValueError
from rackwright.model.cluster import Cluster
from rackwright.model.people import Email
from rackwright.model.scratch import Percent
from rackwright.model.sources import Url
from rackwright.model.units import DAY, GIB, HOUR, MINUTE, Duration, Size
from rackwright.model.values import (
    Flag,
    Many,
    Scalar,
    Section,
    matching,
    parse_flag,
    whole_number,
)

FOLDER = "/etc/rackwright/monitoring"
ASK_PROGRAM = "/usr/local/sbin/ask-prometheus"
PROMETHEUS_PORT, ALERTMANAGER_PORT = 9090, 9093
PROMETHEUS, ALERTMANAGER = f"127.0.0.1:{PROMETHEUS_PORT}", f"127.0.0.1:{ALERTMANAGER_PORT}"
NODE_PORT, DCGM_PORT = 9100, 9400


def _parse_switch(text: str) -> bool:
    if "/" in text:
        fix = "write true here, and give the address to `rackwright secrets set`"
        raise BadValueError("a webhook's address is a secret", fix)
    return parse_flag(text)


Webhook = Annotated[bool, Scalar(_parse_switch, type="boolean")]


class Matrix(Section):
    server: Url
    """The homeserver. The secret matrix_token belongs to an account that has joined the room."""
    room: Annotated[
        str,
        matching(
            r"![\w.=+/:-]{1,254}",
            "a room's id",
            "copy it from the room's advanced settings, in quotes, like '!abc:example.org'",
        ),
    ]


class Alerts(Section):
    discord: Webhook = False
    """Needs the secret discord_webhook."""
    slack: Webhook = False
    """Needs the secret slack_webhook."""
    matrix: Matrix | None = None
    email: Many[Email] = []
    """Sent through mail:."""
    heartbeat: Webhook = False
    """Posts to the secret heartbeat_url every minute, so that others notice a dead head."""
    delay: Duration = 2 * MINUTE
    """How long a fault lasts before anybody is told."""
    gpu_temperature: Annotated[int, whole_number(40, 120)] = 87
    """In degrees Celsius."""
    storage_above: Percent = 90
    idle_gpu: Duration = HOUR
    """How long a job may hold a GPU without using it."""


class Monitoring(Section):
    keep: Duration = 90 * DAY
    """Of metrics."""
    metrics_disk: Size = 10 * GIB
    """On the head. The oldest go first."""
    logs_disk: Size = 2 * GIB
    """On the head, for all nodes' logs."""
    dcgm_exporter: Flag = False
    """Read the GPUs with this, from NVIDIA's repository, in place of nvidia-smi."""
    alerts: Alerts = Alerts()


def monitoring_of(cluster: Cluster) -> Monitoring | None:
    """None unless the inventory has the section, even an empty one."""
    inventory = cluster.inventory
    found = getattr(inventory, "monitoring", None)
    is_wanted = "monitoring" in inventory.model_fields_set and isinstance(found, Monitoring)
    return found if is_wanted else None


def for_schedulers(cluster: Cluster, queries: str) -> str:
    """Widens queries that are written for Slurm to the same figures from Kubernetes."""

    def widened(match: re.Match[str]) -> str:
        rest = f",{match[2]}" if match[2] else ""
        return f"{{__name__=~'(slurm|kubernetes)_{match[1]}'{rest}}}"

    return (
        re.sub(r"\bslurm_(\w+)(?:\{([^{}]*)\})?", widened, queries)
        if cluster.pod_nodes
        else queries
    )
