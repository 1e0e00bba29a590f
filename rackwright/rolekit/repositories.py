"""For roles that add a package repository, with its signing key."""

from collections.abc import Iterator
from dataclasses import replace

from rackwright.common.errors import KeyPath, Problem
from rackwright.model import Cluster, Node
from rackwright.model.sources import Packages, Repository
from rackwright.rolekit import apt_sources
from rackwright.rolekit.installing import proxy_variables, sha256_of
from rackwright.rolekit.observed import Observed
from rackwright.rolekit.readings import Answer, Refused
from rackwright.rolekit.resources import (
    Action,
    Command,
    File,
    Phase,
    ProbedTask,
    Provisional,
    Resource,
    Task,
    Upload,
)
from rackwright.rolekit.templates import HEADER, shipped

KEYS_FOLDER = "/etc/rackwright/keys"
# It keeps the names in `packages.repositories` apart from those that roles choose.
SITE_PREFIX = "site-"


def check_key(cluster: Cluster, place: KeyPath, key: str | None) -> Iterator[Problem]:
    if key and not cluster.local_path(key).is_file():
        cause = f"{cluster.local_path(key)} does not exist"
        yield Problem((*place, "key"), cause, "paths start at the inventory's folder")


def apt_sources_folder(cluster: Cluster) -> str:
    is_replaced = cluster.section(Packages).replace_sources
    return "/etc/apt/rackwright.list.d" if is_replaced else "/etc/apt/sources.list.d"


def list_file(cluster: Cluster, node: Node, name: str) -> str:
    """Where `repository` lists the repository of this name."""
    if node.system.uses_apt:
        return f"{apt_sources_folder(cluster)}/rackwright-{name}.sources"
    return f"/etc/yum.repos.d/rackwright-{name}.repo"


def is_list_or_key(path: str) -> bool:
    return path.endswith((".sources", ".list", ".repo")) or path.startswith(KEYS_FOLDER)


def is_the_sites(path: str) -> bool:
    """Whether the file lists one of `packages.repositories`, or holds its key."""
    return path.startswith(f"{KEYS_FOLDER}/{SITE_PREFIX}") or f"/rackwright-{SITE_PREFIX}" in path


def is_in_inventory(cluster: Cluster, node: Node, url: str, suite: str) -> bool:
    """Whether `packages.repositories` gives this node the repository."""
    return any(
        apt_sources.location(listed.url, listed.suite) == apt_sources.location(url, suite)
        for listed in cluster.section(Packages).repositories.values()
        if listed.os in (None, node.system.name)
    )


def repository(
    cluster: Cluster,
    node: Node,
    name: str,
    source: Repository,
    key_url: str | None = None,
    signs_only_index: bool = False,
) -> Iterator[Resource]:
    """Lists a repository. Its key is the file that ``source`` names, or else is at ``key_url``."""
    key, key_resources = _key(cluster, node, name, source, key_url)
    path = list_file(cluster, node, name)
    if node.system.uses_apt:
        # The site's own entry for the same repository wins, or apt would see two keys for it.
        is_listed = any(source is own for own in cluster.section(Packages).repositories.values())
        if not is_listed and is_in_inventory(cluster, node, source.url, source.suite):
            return
        trust = {"Signed-By": key, "Trusted": "yes" if source.unsigned else ""}
        entry = apt_sources.Entry(source.url, source.suite, source.components, trust)
        yield from _for_apt(cluster, path, entry, key_resources)
        return
    # dnf accepts a repository twice. The lower cost makes it fetch from the entry whose key
    # rackwright looks after; the node's own entry may also exclude the packages that we need.
    text = f"[rackwright-{name}]\nname={name}\nbaseurl={source.url}\ncost=900\n"
    text += f"gpgcheck={int(not source.unsigned and not signs_only_index)}\n"
    text += "repo_gpgcheck=1\n" if signs_only_index else ""
    text += f"gpgkey=file://{key}\n" if key else ""
    yield from key_resources
    yield File(path, HEADER + text, phase=Phase.SOURCES)


def _for_apt(
    cluster: Cluster, path: str, entry: apt_sources.Entry, key_resources: list[Resource]
) -> Iterator[Resource]:
    ours = (*key_resources, File(path, HEADER + entry.stanza(), phase=Phase.SOURCES))
    if cluster.section(Packages).replace_sources:
        yield from ours
        return

    def settle(observed: Observed) -> Iterator[Resource]:
        """An entry that the node has wins. Ours adds what it lacks, and trusts as it does."""
        listed = apt_sources.others_for(observed, entry.url, entry.suite)
        if not listed:
            yield from ours
            return
        apt_sources.refuse_rival_keys(listed)
        usable = [other for other in listed if other.has_packages]
        present = {component for other in usable for component in other.components}
        lacking = [component for component in entry.components if component not in present]
        if lacking or not usable:
            rest = replace(entry, components=lacking, trust=listed[-1].trust)
            yield File(path, HEADER + rest.stanza(), phase=Phase.SOURCES)

    yield apt_sources.PROBE
    yield Provisional(path, ours, settle)


def _key(
    cluster: Cluster, node: Node, name: str, source: Repository, url: str | None
) -> tuple[str, list[Resource]]:
    """The key's path on the node, if there is a key, and what puts it there."""
    if not source.key:
        path = f"{KEYS_FOLDER}/{name}.asc"
        return (path, [_published_key(cluster, name, path, url)]) if url else ("", [])
    local = cluster.local_path(source.key)
    # apt tells an armoured key from a binary one by the file's name.
    is_text = local.read_bytes().lstrip().startswith(b"-----")
    path = f"{KEYS_FOLDER}/{name}.{'asc' if is_text else 'gpg'}"
    file = File(path, (Upload(local),), phase=Phase.SOURCES)
    if node.system.uses_apt:
        return path, [file]

    def settle(observed: Observed) -> Iterator[Resource]:
        if path in observed.paths and observed.paths[path].sha256 != sha256_of(local):
            command = Command(_key_program("forget", path))
            forget = Action(f"make dnf forget the old key of {name}", (command,))
            yield Task(f"{name} key", Phase.SOURCES, (), lambda _: [forget])
        yield file

    return path, [Provisional(path, (file,), settle)]


def _published_key(cluster: Cluster, name: str, path: str, url: str) -> ProbedTask:
    """Keeps the node's copy the same as the key that the repository publishes."""
    proxy = proxy_variables(cluster)
    fetch = Command(_key_program("fetch", path, url), env=proxy)

    def actions(verdict: Answer) -> Iterator[Action]:
        # A key that could not be judged is fetched anew, like one that is missing.
        state = "missing" if isinstance(verdict, Refused) else verdict.strip()
        if state != "usable":
            summary = f"fetch {url}" if state == "missing" else f"renew the {state} key from {url}"
            hint = "if the node cannot reach that address, set packages.proxy, or name a mirror"
            yield Action(summary, (fetch,), hint)

    settings = [f"{variable}={value}" for variable, value in proxy.items()]
    probe = ("env", *settings, *_key_program("judge", path, url))
    return ProbedTask(f"{name} key", Phase.SOURCES, probe, actions)


def _key_program(*arguments: str) -> tuple[str, ...]:
    return ("python3", "-I", "-S", "-c", shipped("repository_key.py"), *arguments)
