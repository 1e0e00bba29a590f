import pytest
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on
from rackwright.rolekit.observed import CheckedNode, Observed
from rackwright.roles.selinux.labels import managed_files
from rackwright.roles.selinux.module import SLURM_DOMAINS, adopts_logins
from rackwright.roles.selinux.state import is_enabled

_FILES_AT_ONCE = 500


def _may_have_selinux(cluster: Cluster, node: Node) -> bool:
    """Checks are chosen from the inventory alone, and a kernel runs either AppArmor or SELinux."""
    return not node.system.has_apparmor


def _reading(run: CheckedNode) -> Observed:
    if run.observed is None or not is_enabled(run.observed):
        pytest.skip("SELinux is not enabled")
    return run.observed


@on(_may_have_selinux)
def test_our_files_have_the_labels_that_daemons_may_read(host: Host, run: CheckedNode) -> None:
    files = managed_files(_reading(run))
    for start in range(0, len(files), _FILES_AT_ONCE):
        batch = files[start : start + _FILES_AT_ONCE]
        wrong = ask(host, "restorecon fails", "restorecon -i -n -v" + " %s" * len(batch), *batch)
        assert not wrong, f"{wrong.splitlines()[0]}; run `restorecon` on that file"


@on(lambda cluster, node: _may_have_selinux(cluster, node) and adopts_logins(cluster, node))
def test_slurmd_runs_in_a_domain_that_sshd_may_reach(host: Host, run: CheckedNode) -> None:
    _reading(run)
    context = ask(host, "slurmd is not running", "ps -o label:200= -C slurmd").split()[0]
    assert context.split(":")[2] in SLURM_DOMAINS, (
        f"slurmd runs as {context}, so sshd cannot find users' jobs and refuses their logins; "
        "run `restorecon` on slurmd's program and restart it"
    )
