"""The top level of cluster.yaml. Roles add sections of their own to it."""

from typing import Annotated

from pydantic import Field

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.folders import SharedFolder, UserFolders
from rackwright.model.mounts import Mount
from rackwright.model.nodes import NodeGroup, Partition
from rackwright.model.people import AccountName, Person, PosixGroup
from rackwright.model.slurm import SlurmSection
from rackwright.model.ssh import SecretsSection, SshSection
from rackwright.model.systems import SystemName
from rackwright.model.values import DataPath, Hostlist, Label, Line, Many, Scalar, Section, matching

FORMAT = 1


def _parse_format(text: str) -> int:
    if text != str(FORMAT):
        raise BadValueError(
            f"this rackwright reads inventories of version {FORMAT}, not {quoted(text)}",
            f"write version: {FORMAT}, or upgrade rackwright",
        )
    return FORMAT


ClusterName = Annotated[
    str,
    matching(
        r"[a-z][a-z0-9_-]{0,39}",
        "a cluster name that Slurm's database keeps as written",
        "use up to 40 lower-case letters, digits, _ and -, starting with a letter",
    ),
]


class Inventory(Section):
    """A GPU cluster, as rackwright deploys it."""

    version: Annotated[int, Scalar(_parse_format, const=FORMAT)] = FORMAT
    name: ClusterName
    os: SystemName = "debian-13"
    nodes: Annotated[list[NodeGroup], Field(min_length=1)]
    out_of_service: dict[Hostlist, Line] = {}
    """Reasons by hostlist. Slurm keeps these nodes drained, and no command contacts them."""
    partitions: dict[Label, Partition] = {}
    """Defaults to one partition, `main`, with every compute node."""
    mounts: dict[DataPath, Mount] = {}
    """By mount point. Unless /home is listed, the head serves it over NFS."""
    user_folders: dict[DataPath, UserFolders] = {}
    """Where each user gets a private folder. List /home to put a quota on homes."""
    shared_folders: dict[DataPath, SharedFolder] = {}
    """Datasets and project folders, by path."""
    users: dict[AccountName, Person] = {}
    roster: Line | None = None
    """A CSV file with more users."""
    admins: dict[AccountName, Person] = {}
    """Accounts with sudo, whose homes lie on each node's own disk."""
    groups: dict[AccountName, PosixGroup] = {}
    """Fixes the gids of groups. Other groups get one derived from their name."""
    slurm: SlurmSection = SlurmSection()
    ssh: SshSection = SshSection()
    secrets: SecretsSection = SecretsSection()
    site_roles: Many[Line] = []
    """Folders that hold roles of your own."""
