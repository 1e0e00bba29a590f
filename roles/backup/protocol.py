"""The request that files/keep_backups.py reads, from this role's timer or from a command."""

from rackwright.model import Cluster
from rackwright.model.backup import Backup
from rackwright.rolekit.contributions import BackupPath
from rackwright.rolekit.storage import mount_point_of

# Every key of a backup comes from one of these secrets. No node but the head knows either.
SLURMS_SECRET, KUBERNETES_SECRET = "database_password", "kubernetes_seed"


def secret_of(cluster: Cluster) -> str:
    return SLURMS_SECRET if cluster.has_slurm else KUBERNETES_SECRET


def request(cluster: Cluster) -> dict[str, object]:
    """The part of a request that holds no secret."""
    backup = cluster.section(Backup)
    ssh = {"host_key": backup.host_key, "port": backup.port}
    return {
        "cluster": cluster.name,
        "secret": secret_of(cluster),
        "state": cluster.inventory.slurm.state_folder if cluster.has_slurm else None,
        "kubernetes": bool(cluster.pod_nodes),
        "to": backup.to,
        "mount": mount_point_of(cluster, backup.to) if backup.to else None,
        "owner": cluster.inventory.slurm.uid,
        "disk": backup.disk,
        "ssh": ssh if backup.is_remote else None,
        "keep": backup.keep,
        "records": {kept.path: kept.unit for _, kept in cluster.contributions(BackupPath)},
    }
