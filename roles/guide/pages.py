"""Writes the guide as Markdown and as one web page. Its job examples are also files to submit."""

import html
import itertools
import re
from typing import Any

from rackwright.model import Cluster, per_cluster
from rackwright.model.access import Access, first_with_role, ssh_config
from rackwright.model.containers import Containers, Registry
from rackwright.model.gpus import gres_name
from rackwright.model.guide import GUIDE_FOLDER, Guide, Mail
from rackwright.model.kubernetes import gpu_type, room_for_pods
from rackwright.model.nodes import raw_value
from rackwright.model.policy import Policy
from rackwright.model.scratch import Scratch
from rackwright.model.software import Software
from rackwright.model.units import HOUR, MINUTE, slurm_time
from rackwright.rolekit.templates import template
from rackwright.roles.guide import rules

_CHAPTERS = {"slurm": "jobs", "kubernetes": "pods"}
# A code block whose first comment names a file is an example.
_EXAMPLE = re.compile(r"(?ms)^```\w+\n((?:#![^\n]*\n)?# ([\w-]+\.(?:sh|py|pbs|yaml))\b.*?)^```$")


@per_cluster
def pages(cluster: Cluster) -> dict[str, str]:
    facts = _facts(cluster)
    jobs = [_CHAPTERS[scheduler] for scheduler in cluster.schedulers]
    chapters = {
        n: template(__file__, f"{n}.md.j2", **facts) for n in ("start", "cluster", *jobs, "trouble")
    }
    markdown = "\n".join(chapters.values())
    examples = _EXAMPLE.findall("\n".join(chapters[name] for name in jobs))
    sentences = [sentence for listed in facts["rules"].values() for sentence in listed]
    sentences += [f"Terms of use: {line}" for line in facts["guide"].terms.splitlines() if line]
    return {
        "guide.md": markdown,
        "index.html": _as_html(cluster.name, markdown),
        "rules.txt": "".join(f"{sentence.replace('`', '')}\n" for sentence in sentences),
        **{f"examples/{name}": text for text, name in examples},
    }


def _partition_for_examples(cluster: Cluster) -> str | None:
    """Where none is the default: the first that users can see, with GPUs if any has them."""

    def drawbacks(name: str) -> tuple[bool, bool]:
        partition = cluster.open_partitions[name]
        state, hidden = (raw_value(partition.settings, key) for key in ("State", "Hidden"))
        is_closed = (state or "up").lower() != "up" or (hidden or "no").lower() != "no"
        return is_closed, not any(node.gpus for node in cluster.members(partition))

    return min(cluster.open_partitions, key=drawbacks, default=None)


def _facts(cluster: Cluster) -> dict[str, Any]:
    name = cluster.default_partition or _partition_for_examples(cluster)
    where = f"--partition={name} " if name and not cluster.default_partition else ""
    partition = cluster.partitions[name] if name else None
    members = cluster.members(partition) if partition else []
    with_gpus = [node for node in members if node.gpus]
    policy, seconds = cluster.section(Policy), min(HOUR, partition.max_time if partition else HOUR)
    lane_seconds = min(seconds, policy.interactive.max_time) if policy.interactive else seconds
    pod_groups = [node for node in cluster.group_leaders if node.runs_pods]
    can_hold_two = policy.lends or (policy.guaranteed_gpus or 2) > 1
    return {
        "cluster": cluster,
        "name": cluster.name,
        "folder": GUIDE_FOLDER,
        "ssh_config": ssh_config(cluster, "YOUR-NAME"),
        "has_gateway": bool(first_with_role(cluster, "gateway")),
        "groups": [node for node in cluster.group_leaders if node.runs_slurm_jobs],
        "pod_groups": pod_groups,
        "pod_gpu_type": next(filter(None, (gpu_type(node) for node in pod_groups)), None),
        "gpu_type_of": gpu_type,
        "room_for_pods": room_for_pods,
        "gres": where + ("--gres=gpu:1" if with_gpus else "--ntasks=1"),
        "has_gpus": bool(with_gpus),
        "gres_name": gres_name,
        "gpu_type": next(iter(with_gpus[0].gpu_counts)) if with_gpus else None,
        "has_two_nodes": len(with_gpus) > 1 and can_hold_two,
        "time": slurm_time(max(MINUTE, seconds)),
        "lane_time": slurm_time(max(MINUTE, lane_seconds)),
        "release": cluster.head.slurm_release,
        "size": rules.size,
        "span": rules.span,
        "rules": {
            "Jobs": list(rules.for_jobs(cluster)),
            "Jobs on Kubernetes": list(rules.for_pods(cluster)),
            "Logins": list(rules.for_logins(cluster)),
            "Storage": list(rules.for_storage(cluster)),
        },
        **{
            kind.__name__.lower(): cluster.section(kind)
            for kind in (Access, Containers, Guide, Mail, Policy, Registry, Scratch, Software)
        },
    }


def _as_html(name: str, markdown: str) -> str:
    from markdown_it import MarkdownIt

    # With html off, the inventory's text stays text.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens, contents = parser.parse(markdown), []
    for opening, title in itertools.pairwise(tokens):
        if opening.type == "heading_open" and opening.tag in ("h2", "h3"):
            anchor = re.sub(r"\W+", "-", title.content.lower()).strip("-")
            opening.attrSet("id", anchor)
            contents.append((opening.tag, anchor, html.escape(title.content)))
    body = parser.renderer.render(tokens, parser.options, {})
    return template(__file__, "page.html.j2", name=name, contents=contents, body=body)
