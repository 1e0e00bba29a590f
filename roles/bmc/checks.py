import json

from testinfra.host import Host

from rackwright.model import Cluster
from rackwright.model.bmc import BMC_PROGRAM
from rackwright.rolekit.asking import ask
from rackwright.rolekit.in_words import first_ten


def test_every_bmc_answers(host: Host, cluster: Cluster) -> None:
    names = [n.name for n in cluster.nodes_with_a_bmc if n.name not in cluster.out_of_service]
    said = ask(host, "the BMCs cannot be asked", f"{BMC_PROGRAM} status {' '.join(names)}")
    failed = [f"{name} ({one['error']})" for name, one in json.loads(said).items() if one["error"]]
    assert not failed, f"there is trouble with the BMC of {first_ten(failed)}"
