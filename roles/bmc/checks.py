import json

import pytest
from testinfra.host import Host

from rackwright.model import Cluster, Node
from rackwright.model.bmc import BMC_PROGRAM
from rackwright.rolekit.asking import ask
from rackwright.rolekit.in_words import first_ten


def test_every_bmc_answers(host: Host, cluster: Cluster, nodes: list[Node]) -> None:
    names = [n.name for n in nodes if n.group.bmc and n.name not in cluster.out_of_service]
    if not names:
        pytest.skip("none of these nodes has a BMC")
    said = ask(host, "the BMCs cannot be asked", f"{BMC_PROGRAM} status {' '.join(names)}")
    failed = [f"{name} ({one['error']})" for name, one in json.loads(said).items() if one["error"]]
    assert not failed, f"there is trouble with the BMC of {first_ten(failed)}"
