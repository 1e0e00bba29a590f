"""What the backup role and the commands agree on with files/keep_backups.py."""

import hashlib
import hmac

from rackwright.model import Cluster
from rackwright.model.backup import Backup

FORMAT = 1
# Every cluster has it, and of the nodes only the head knows it.
SECRET = "database_password"


def key_from(secret: bytes) -> str:
    return hmac.new(secret, b"rackwright backup", hashlib.sha256).hexdigest()


def request(cluster: Cluster) -> dict[str, object]:
    """But for `key` and `secrets`."""
    backup, folder = cluster.section(Backup), cluster.inventory.slurm.state_folder
    return {"cluster": cluster.name, "state": folder, "to": backup.to, "keep": backup.keep}
