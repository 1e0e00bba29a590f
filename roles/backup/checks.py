import time
from datetime import datetime

import pytest
from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.backup import Backup
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.roles.backup import PROGRAM, REQUEST


@on(lambda cluster, node: node is cluster.head and cluster.section(Backup).to)
def test_the_last_backup_is_fresh(host: Host, cluster: Cluster) -> None:
    backup = cluster.section(Backup)
    failed = host.run("systemctl is-failed rackwright-backup").succeeded
    assert not failed, "the last backup failed: see `journalctl -u rackwright-backup`"
    names = ask(host, "the backups cannot be read", "%s listing <%s", PROGRAM, REQUEST).split()
    if not names:
        pytest.skip("the first backup has not run yet; `rackwright backup` makes one now")
    made = datetime.strptime(names[-1], f"{cluster.name}-%Y-%m-%dT%H%M%S%z.backup")
    age = time.time() - made.timestamp()
    assert age < 2 * backup.every + 3600, f"the newest backup is {age / 3600:.0f} hours old"
