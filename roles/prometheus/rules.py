"""Joins every role's alert rules into one group, with the inventory's thresholds filled in."""

import re
import textwrap
from collections.abc import Iterator

import yaml

from rackwright.common.errors import Problem
from rackwright.model import Cluster
from rackwright.model.data import LOADER
from rackwright.model.monitoring import Alerts
from rackwright.model.units import MINUTE
from rackwright.rolekit.contributions import AlertRules, Daemon
from rackwright.rolekit.templates import HEADER

# Within one group, a rule sees what the rules before it have just recorded.
_GROUP = "groups:\n  - name: rackwright\n    rules:\n"


def file_text(cluster: Cluster, alerts: Alerts) -> str:
    parts = [part for _, part in cluster.contributions(AlertRules)]
    parts.sort(key=lambda part: 0 if part.come_first else 1)
    listed = "\n".join(_filled_in(part, cluster, alerts) for part in parts)
    return HEADER + _GROUP + textwrap.indent(listed, " " * 6)


def validate(cluster: Cluster, alerts: Alerts) -> Iterator[Problem]:
    """Finds broken alert rules. With even one, Prometheus does not start and no alert fires."""
    fix = "write a YAML list of rules, each with `alert:` or `record:`, and `expr:`"
    for _, part in cluster.contributions(AlertRules):
        # The rules are parsed as they will be in the file: indented, and after another rule.
        # There, `---` or a list in brackets would not fit.
        text = textwrap.indent(f"- record: first\n{_filled_in(part, cluster, alerts)}", " ")
        try:
            rules = yaml.load(text, LOADER)[1:]
        except yaml.YAMLError as error:
            cause = f"these alert rules are no YAML list: {getattr(error, 'problem', error)}"
            yield Problem(("site_roles",), f"{part.origin}: {cause}", fix)
            continue
        if not all(map(_is_a_rule, rules)):
            yield Problem(("site_roles",), f"{part.origin}: an alert rule is not whole", fix)


def _is_a_rule(rule: object) -> bool:
    return isinstance(rule, dict) and "expr" in rule and ("alert" in rule) != ("record" in rule)


def _filled_in(part: AlertRules, cluster: Cluster, alerts: Alerts) -> str:
    """A role's rules, with the inventory's values in place of the placeholders.

    The placeholders look like <this>, because Prometheus's own templates use Jinja's braces.
    """
    job_daemons = (daemon.name for _, daemon in cluster.contributions(Daemon) if daemon.runs_jobs)
    values = {
        "delay": f"{alerts.delay}s",
        "longer": f"{alerts.delay + 4 * MINUTE}s",
        "idle": f"{alerts.idle_gpu}s",
        "hot": alerts.gpu_temperature,
        "full": alerts.storage_above,
        "job_daemons": "|".join(job_daemons),
    }
    text = textwrap.dedent(part.text).strip("\n") + "\n"
    return re.sub(r"<(\w+)>", lambda match: str(values.get(match[1], match[0])), text)
