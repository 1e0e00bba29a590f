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


def _parse_webhook_flag(text: str) -> bool:
    if "/" in text:
        fix = "write true here, and give the address to `rackwright secrets set`"
        raise BadValueError("a webhook's address is a secret", fix)
    return parse_flag(text)


Webhook = Annotated[bool, Scalar(_parse_webhook_flag, type="boolean")]


class Matrix(Section):
    """A Matrix room that gets the alerts."""

    server: Url
    """The URL of the Matrix homeserver, such as https://matrix.example.org. The secret matrix_token
    has to belong to an account that has joined the room.
    """
    room: Annotated[
        str,
        matching(
            r"![\w.=+/:-]{1,254}",
            "a room's id",
            "copy it from the room's advanced settings, in quotes, like '!abc:example.org'",
        ),
    ]
    """The id of the room that gets the alerts, in quotes, such as '!abc:example.org'. The room has
    to be unencrypted.
    """


class Alerts(Section):
    """Where alerts are sent, and when they fire."""

    discord: Webhook = False
    """Whether alerts are posted to Discord, at the address in the secret discord_webhook. The
    default is false.
    """
    slack: Webhook = False
    """Whether alerts are posted to Slack, at the address in the secret slack_webhook. The default
    is false.
    """
    matrix: Matrix | None = None
    """A Matrix room to post alerts to, written {server: ..., room: ...}."""
    email: Many[Email] = []
    """The email addresses that get alerts, such as [ops@example.org]. They are sent through the
    server under `mail:`.
    """
    heartbeat: Webhook = False
    """Whether the head posts to the address in the secret heartbeat_url every minute, so that an
    outside service notices when the head dies. The default is false.
    """
    delay: Duration = 2 * MINUTE
    """How long a fault has to last before an alert is sent. The default is 2m."""
    gpu_temperature: Annotated[int, whole_number(40, 120)] = 87
    """The temperature of a GPU, in degrees Celsius, above which an alert fires. The default is 87.
    """
    storage_above: Percent = 90
    """How full a file system may get before an alert fires. The default is 90%."""
    idle_gpu: Duration = HOUR
    """How long a job may hold a GPU without using it before an alert fires. The default is 1h."""


class Monitoring(Section):
    """Metrics, alerts and the nodes' logs, gathered on the head. Write {} to turn them on."""

    keep: Duration = 90 * DAY
    """How long Prometheus keeps metrics, such as 30d. The default is 90d."""
    metrics_disk: Size = 10 * GIB
    """How much of the head's disk the metrics may fill. Past that, the oldest are deleted. The
    default is 10 GiB.
    """
    logs_disk: Size = 2 * GIB
    """How much of the head's disk the logs of all nodes may fill. The default is 2 GiB."""
    dcgm_exporter: Flag = False
    """Whether the GPUs are read with dcgm-exporter, from NVIDIA's repository, in place of
    nvidia-smi. The default is false.
    """
    alerts: Alerts = Alerts()
    """Where alerts are sent, and the thresholds at which they fire."""


def monitoring_of(cluster: Cluster) -> Monitoring | None:
    """The `monitoring:` section, or None if the inventory has none. An empty one counts."""
    inventory = cluster.inventory
    found = getattr(inventory, "monitoring", None)
    is_wanted = "monitoring" in inventory.model_fields_set and isinstance(found, Monitoring)
    return found if is_wanted else None


def for_schedulers(cluster: Cluster, queries: str) -> str:
    """Rewrites PromQL about slurm_* metrics to match the kubernetes_* ones too, if needed."""

    def widened(match: re.Match[str]) -> str:
        rest = f",{match[2]}" if match[2] else ""
        return f"{{__name__=~'(slurm|kubernetes)_{match[1]}'{rest}}}"

    if not cluster.pod_nodes:
        return queries
    return re.sub(r"\bslurm_(\w+)(?:\{([^{}]*)\})?", widened, queries)
