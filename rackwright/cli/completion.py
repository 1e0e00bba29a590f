"""`rackwright completion`, and the words that it offers besides commands and flags."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rackwright.model import Cluster


def script(arguments: Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["rackwright"], shell=arguments.shell))
    return 0


def hosts(prefix: str, parsed_args: Namespace, **_: object) -> list[str]:
    return _offer(prefix, parsed_args, lambda cluster: cluster.by_name)


def hosts_and_node_roles(prefix: str, parsed_args: Namespace, **_: object) -> list[str]:
    from rackwright.model.node_sets import named_sets

    return _offer(prefix, parsed_args, lambda cluster: [*cluster.by_name, *named_sets(cluster)])


def roles(prefix: str, parsed_args: Namespace, **_: object) -> list[str]:
    return _offer(prefix, parsed_args, lambda cluster: [role.name for role in cluster.roles])


def _offer(typed: str, line: Namespace, words: Callable[["Cluster"], Iterable[str]]) -> list[str]:
    """Completes the last item of a list with commas, from the inventory on the command line."""
    from rackwright.common.errors import RackwrightError
    from rackwright.inventory import load
    from rackwright.inventory.findings import InventoryError

    try:
        cluster = load.load(Path(line.inventory or ".").expanduser())
    except (RackwrightError, InventoryError):
        return []
    earlier, comma, _ = typed.rpartition(",")
    return [earlier + comma + word for word in words(cluster)]
