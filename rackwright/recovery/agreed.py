"""What the backup role and the commands agree on with files/keep_backups.py."""

from rackwright.model import Cluster
from rackwright.model.backup import Backup
from rackwright.storage import mount_point_of

# Every key of a backup comes from this secret. Every cluster with Slurm has it, and of the nodes
# only the head knows it.
SECRET = "database_password"


def request(cluster: Cluster) -> dict[str, object]:
    """The part of a request that holds no secret."""
    backup = cluster.section(Backup)
    ssh = {"host_key": backup.host_key, "port": backup.port}
    return {
        "cluster": cluster.name,
        "state": cluster.inventory.slurm.state_folder,
        "to": backup.to,
        "mount": mount_point_of(cluster, backup.to) if backup.to else None,
        "disk": backup.disk,
        "ssh": ssh if backup.is_remote else None,
        "keep": backup.keep,
    }
