from testinfra.host import Host

from rackwright.model import Node
from rackwright.verify.asking import ask
from rackwright.verify.scope import on


@on(lambda cluster, node: node.gpus)
def test_the_driver_sees_every_gpu(host: Host, node: Node) -> None:
    lines = ask(host, "nvidia-smi fails", "nvidia-smi -L").splitlines()
    found = sum(line.startswith("GPU ") for line in lines)
    assert found == node.gpu_count, f"nvidia-smi lists {found} GPUs, not {node.gpu_count}"
