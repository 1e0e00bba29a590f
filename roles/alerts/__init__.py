"""Alertmanager on the head: one message when an incident starts, and one when it is over."""

from collections.abc import Iterator

from rackwright.common.errors import Problem
from rackwright.model import Cluster, Node
from rackwright.model.guide import Mail
from rackwright.model.monitoring import (
    ALERTMANAGER,
    ALERTMANAGER_PORT,
    FOLDER,
    Alerts,
    Monitoring,
    monitoring_of,
)
from rackwright.rolekit import daemons
from rackwright.rolekit.contributions import AlertRules, BackupPath, Contribution, Daemon, Port
from rackwright.rolekit.node_choice import ALL_BUT_GATEWAYS, Nodes
from rackwright.rolekit.passwords import MONITORING, as_json, as_yaml, web_config
from rackwright.rolekit.resources import File, Package, Resource, Secret
from rackwright.rolekit.templates import LIBRARY, beside, node_program

APPLIES_TO = ALL_BUT_GATEWAYS
UNIT = "prometheus-alertmanager"
BRIDGE, BRIDGE_PORT = "rackwright-matrix", 9095
# Alertmanager cannot be told never to repeat a message, so it is told to wait a year.
_YEAR = "8760h"


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    yield BackupPath("/var/lib/prometheus/alertmanager/silences", UNIT)
    if not (monitoring := monitoring_of(cluster)):
        return
    head = Nodes(cluster.head)
    yield Port(ALERTMANAGER_PORT, "Alertmanager", on=head)
    yield AlertRules(beside(__file__, "alerts.yml"))
    if monitoring.alerts.matrix:
        yield Daemon(BRIDGE, on=head)
        yield Port(BRIDGE_PORT, "the bridge to Matrix", on=head)


def declare(cluster: Cluster, node: Node) -> Iterator[Resource]:
    monitoring = monitoring_of(cluster)
    if not monitoring or node is not cluster.head:
        return
    alerts, group = monitoring.alerts, "prometheus"
    yield Package("alertmanager")
    config, web = f"{FOLDER}/alertmanager.yml", f"{FOLDER}/alertmanager-web.yml"
    yield File(config, as_yaml(_config(cluster, alerts)), 0o640, group=group, reloads=(UNIT,))
    texts = beside(__file__, "messages.tmpl")
    yield File(f"{FOLDER}/messages.tmpl", texts, reloads=(UNIT,))
    yield File(web, web_config(cluster.name, MONITORING), 0o640, group=group)
    flags = [
        f"--config.file={config}",
        f"--web.config.file={web}",
        f"--web.listen-address={ALERTMANAGER}",
        "--cluster.listen-address=",
        "--storage.path=/var/lib/prometheus/alertmanager",
        f"--data.retention={_YEAR}",
    ]
    yield from daemons.packaged(UNIT, f"/usr/bin/{UNIT}", *flags, ready=ALERTMANAGER)
    if alerts.matrix:
        logins = {"token": Secret("matrix_token", generated=False), "password": MONITORING}
        settings = as_json(alerts.matrix.model_dump() | logins | {"port": BRIDGE_PORT})
        program, path = f"{LIBRARY}/matrix-bridge", f"{FOLDER}/matrix.json"
        yield File(path, settings, 0o640, group=group, restarts=(BRIDGE,))
        yield File(program, node_program(__file__, "matrix_bridge.py"), 0o755, restarts=(BRIDGE,))
        sandbox = (f"User={group}", "ProtectSystem=strict", "NoNewPrivileges=yes")
        yield from daemons.own(BRIDGE, "Pass alerts to Matrix", f"{program} {path}", *sandbox)


def validate(cluster: Cluster) -> Iterator[Problem]:
    alerts, place = cluster.section(Monitoring).alerts, ("monitoring", "alerts")
    if alerts.email and not cluster.section(Mail).server:
        yield Problem((*place, "email"), "there is no server to send it", "add mail:")
    elif alerts.email and (mail := cluster.section(Mail)).encryption == "tls" and mail.port != 465:
        cause = "Alertmanager starts with TLS only on port 465"
        yield Problem((*place, "email"), cause, "give mail: that port, or use starttls")
    if alerts.discord and not cluster.head.system.alertmanager_knows_discord:
        cause = f"the Alertmanager of {cluster.head.system.name} knows no Discord"
        yield Problem((*place, "discord"), cause, "use slack:, and add /slack to the webhook's URL")


def _config(cluster: Cluster, alerts: Alerts) -> dict[str, object]:
    """The content of alertmanager.yml."""
    heartbeats = []
    if alerts.heartbeat:
        heartbeats.append({"url": Secret("heartbeat_url", generated=False), "send_resolved": False})
    return {
        "templates": ["messages.tmpl"],
        "route": {
            "receiver": "admins",
            # The wait lets the alerts from all the nodes of a rack go into one message.
            "group_by": ["alertname"],
            "group_wait": "30s",
            "group_interval": f"{2 * alerts.delay}s",
            "repeat_interval": _YEAR,
            "routes": [
                {
                    "matchers": ["alertname=Heartbeat"],
                    "receiver": "heartbeat",
                    "group_wait": "0s",
                    "group_interval": "1m",
                    "repeat_interval": "50s",
                }
            ],
        },
        # Such an alert says all that there is to say about its node, so the admin gets one message.
        "inhibit_rules": [
            {
                "source_matchers": ["replaces_others=true"],
                "target_matchers": ["alertname=~NodeDown|NodeDrained|GpuLost"],
                "equal": ["node"],
            }
        ],
        "receivers": [
            {"name": "admins", **_receivers(cluster, alerts)},
            {"name": "heartbeat", "webhook_configs": heartbeats},
        ],
    }


def _receivers(cluster: Cluster, alerts: Alerts) -> dict[str, object]:
    """Alertmanager's settings for each channel that reaches the admins."""
    title, text = f'{cluster.name}: {{{{ template "title" . }}}}', '{{ template "text" . }}'
    common = {"send_resolved": True, "title": title}
    slack = common | {"title_link": "", "fallback": title}
    chats = []
    if alerts.slack:
        url, escaped = Secret("slack_webhook", generated=False), '{{ template "slack" . }}'
        chats.append(slack | {"api_url": url, "text": escaped, "mrkdwn_in": ["pretext"]})
    if alerts.matrix:
        # Alertmanager has no receiver for Matrix, so it posts to our bridge as if to Slack.
        login = {"authorization": {"credentials": MONITORING}}
        bridge = f"http://127.0.0.1:{BRIDGE_PORT}/"
        chats.append(slack | {"api_url": bridge, "text": text, "http_config": login})
    receivers: dict[str, object] = {"slack_configs": chats}
    if alerts.discord:
        url = Secret("discord_webhook", generated=False)
        receivers["discord_configs"] = [common | {"webhook_url": url, "message": f"```\n{text}```"}]
    if alerts.email:
        mail = cluster.section(Mail)
        password = Secret("mail_password", generated=False)
        email = {
            "send_resolved": True,
            "to": ", ".join(alerts.email),
            "from": mail.sender,
            "smarthost": f"{mail.server}:{mail.port}",
            "require_tls": mail.encryption == "starttls",
            "headers": {"Subject": title},
            "text": text,
            "html": "",
        }
        account = {"auth_username": mail.login, "auth_password": password} if mail.login else {}
        receivers["email_configs"] = [email | account]
    return receivers
