"""The quotas, as the users' guide states them."""

from collections.abc import Iterator

from rackwright.model import Cluster
from rackwright.model.mounts import HOME
from rackwright.rolekit.contributions import Contribution, GuideRule
from rackwright.rolekit.in_words import size


def contribute(cluster: Cluster) -> Iterator[Contribution]:
    for sentence in _rules(cluster):
        yield GuideRule("Storage", sentence)


def _rules(cluster: Cluster) -> Iterator[str]:
    for path, settings in cluster.inventory.user_folders.items():
        if settings.quota:
            exception = ", unless you were granted another limit" if settings.quotas else ""
            yield f"`{path}/$USER` holds up to {size(settings.quota)}{exception}."
    for name, group in cluster.inventory.groups.items():
        if group.quota:
            yield f"If you are only in {name}, `{HOME}/$USER` holds up to {size(group.quota)}."
    for path, folder in cluster.inventory.shared_folders.items():
        if folder.quota:
            yield f"`{path}` holds up to {size(folder.quota)}."
