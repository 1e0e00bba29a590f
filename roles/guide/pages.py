"""Puts the roles' sections together as Markdown and as one web page, with the examples as files."""

import html
import itertools
import re

from rackwright.common import hostlist
from rackwright.model import Cluster, Node, per_cluster
from rackwright.model.access import Access, first_with_role, is_for_people, ssh_config
from rackwright.model.backup import Backup
from rackwright.model.gpus import gres_name
from rackwright.model.guide import Guide
from rackwright.model.kubernetes import gpu_type, room_for_pods
from rackwright.model.mounts import HOME
from rackwright.model.scratch import Scratch
from rackwright.rolekit.contributions import GuidePlace, GuideRule, GuideSection
from rackwright.rolekit.in_words import size
from rackwright.rolekit.storage import mount_point_of
from rackwright.rolekit.templates import template

# The rules on these topics come first, in this order. A role may bring another topic.
_TOPICS = ("Jobs", "Jobs on Kubernetes", "Logins", "Storage")
# A code block whose first comment names a file is an example.
_EXAMPLE = re.compile(r"(?ms)^```\w+\n((?:#![^\n]*\n)?# ([\w-]+\.(?:sh|py|pbs|yaml))\b.*?)^```$")


@per_cluster
def pages(cluster: Cluster) -> dict[str, str]:
    """The guide's files, by their names in its folder."""
    guide, rules = cluster.section(Guide), _rules_by_topic(cluster)
    using = _sections(cluster, GuidePlace.USING)
    chapters = [
        _how_to_connect(cluster),
        _about_the_cluster(cluster, rules),
        *using,
        *_sections(cluster, GuidePlace.TROUBLE),
        template(__file__, "help.md.j2", guide=guide),
    ]
    markdown = "\n".join(chapters)
    sentences = [sentence for listed in rules.values() for sentence in listed]
    sentences += [f"Terms of use: {line}" for line in guide.terms.splitlines() if line]
    return {
        "guide.md": markdown,
        "index.html": _as_html(cluster.name, markdown),
        "rules.txt": "".join(f"{sentence.replace('`', '')}\n" for sentence in sentences),
        **{f"examples/{name}": text for text, name in _EXAMPLE.findall("\n".join(using))},
    }


def _sections(cluster: Cluster, place: GuidePlace) -> list[str]:
    """The sections that roles contribute for one place in the guide.

    Each ends in a line break, so that a blank line can separate it from the next.
    """
    sections = cluster.contributions(GuideSection)
    texts = [section.text() for _, section in sections if section.place is place]
    return [text if text.endswith("\n") else f"{text}\n" for text in texts]


def _rules_by_topic(cluster: Cluster) -> dict[str, list[str]]:
    rules: dict[str, list[str]] = {topic: [] for topic in _TOPICS}
    for _, rule in cluster.contributions(GuideRule):
        rules.setdefault(rule.topic, []).append(rule.sentence)
    return rules


def _how_to_connect(cluster: Cluster) -> str:
    return template(
        __file__,
        "start.md.j2",
        cluster=cluster,
        name=cluster.name,
        access=cluster.section(Access),
        ssh_config=ssh_config(cluster, "YOUR-NAME"),
        has_gateway=bool(first_with_role(cluster, "gateway")),
    )


def _about_the_cluster(cluster: Cluster, rules: dict[str, list[str]]) -> str:
    """The chapters on hardware, storage and rules."""
    return template(
        __file__,
        "cluster.md.j2",
        cluster=cluster,
        groups=[node for node in cluster.group_leaders if node.runs_slurm_jobs],
        pod_groups=[node for node in cluster.group_leaders if node.runs_pods],
        shared_mounts=_mounts_for_users(cluster),
        where=lambda path: _where(cluster, path),
        about_storage=_sections(cluster, GuidePlace.STORAGE),
        rules=rules,
        guide=cluster.section(Guide),
        scratch=cluster.section(Scratch),
        gpu_type_of=gpu_type,
        room_for_pods=room_for_pods,
        gres_name=gres_name,
        size=size,
    )


def _mounts_for_users(cluster: Cluster) -> list[str]:
    """The mounts that get a row of their own in the table of storage.

    A mount that holds the backups or Slurm's queue is the admins'. Users' folders and shared
    folders on it still have their rows.
    """
    backup, inventory = cluster.section(Backup), cluster.inventory
    private = [inventory.slurm.state_folder, *([backup.to] if backup.to else [])]
    left_out = {HOME, *inventory.user_folders, *(mount_point_of(cluster, p) for p in private)}
    used = _users_nodes(cluster)
    return [
        path
        for path in cluster.mounts
        if path not in left_out and any(cluster.has_path(node, path) for node in used)
    ]


def _users_nodes(cluster: Cluster) -> list[Node]:
    return [n for n in cluster.nodes if is_for_people(cluster, n) or n.has_role("compute")]


def _where(cluster: Cluster, path: str) -> str:
    """Ends a row of the table of storage, if only some of the users' nodes have the path."""
    used = _users_nodes(cluster)
    having = [node.name for node in used if cluster.has_path(node, path)]
    return "" if len(having) == len(used) else f", only on `{hostlist.compress(having)}`"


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
