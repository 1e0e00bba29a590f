"""The top level of cluster.yaml. Roles add sections of their own to it."""

from typing import Annotated

from pydantic import Field

from rackwright.common.errors import BadValueError, quoted
from rackwright.model.folders import SharedFolder, UserFolders
from rackwright.model.mounts import Mount
from rackwright.model.nodes import NodeGroup, Partition
from rackwright.model.people import AccountName, Person, PosixGroup
from rackwright.model.rosters import RosterFiles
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
    """The version of the inventory's format. It is 1, and may be left out."""
    name: ClusterName
    """The cluster's name, which is Slurm's ClusterName: up to 40 lower-case letters, digits, _ and
    -, starting with a letter.
    """
    os: SystemName = "debian-13"
    """The operating system on the nodes. A node group can name another. The default is debian-13.
    """
    nodes: Annotated[list[NodeGroup], Field(min_length=1)]
    """The cluster's machines, as a list of groups. Exactly one node has the role head."""
    out_of_service: dict[Hostlist, Line] = {}
    """The nodes that are out of service: a reason for each hostlist, such as `gpu03: fan failed`.
    Slurm keeps them drained, and no command contacts them.
    """
    partitions: dict[Label, Partition] = {}
    """Slurm's partitions, by name. The default is one partition, `main`, with all of Slurm's
    compute nodes.
    """
    mounts: dict[DataPath, Mount] = {}
    """The shared file systems, by mount point. Unless /home is listed here, the head serves it over
    NFS.
    """
    user_folders: dict[DataPath, UserFolders] = {}
    """The folders in which each user gets a private folder, by path. List /home here to put a quota
    on the homes.
    """
    shared_folders: dict[DataPath, SharedFolder] = {}
    """The folders for datasets and projects that groups share, by path."""
    users: dict[AccountName, Person] = {}
    """The users' accounts, by login name, such as `ada: {uid: 2001}`."""
    roster: RosterFiles = []
    """The CSV files with more users, one in each row, such as [staff.csv, {file: cs5xx.csv, groups:
    [cs5xx]}]. A relative path starts at the inventory's folder.
    """
    admins: dict[AccountName, Person] = {}
    """The admins' accounts, by login name. They get sudo, and their homes lie on each node's own
    disk, so they can log in while the storage is down.
    """
    groups: dict[AccountName, PosixGroup] = {}
    """The groups that have a fixed gid, an expiry date or a quota, by name, such as `cs5xx:
    {expires: 2027-03-31}`. A user may also name a group that is not listed here.
    """
    slurm: SlurmSection = SlurmSection()
    """Slurm's release and packages, the site's prolog and epilog, and raw slurm.conf settings."""
    ssh: SshSection = SshSection()
    """How rackwright logs in to the nodes. By default it follows your SSH configuration."""
    secrets: SecretsSection = SecretsSection()
    """Where the key to the cluster's encrypted secrets is kept."""
    site_roles: Many[Line] = []
    """The folders that hold roles of your own, such as [roles/motd]. A relative path starts at the
    inventory's folder.
    """
