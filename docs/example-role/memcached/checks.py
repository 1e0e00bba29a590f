from testinfra.host import Host

from rackwright.api import Cluster, ask

from . import Memcached


def test_memcached_answers(host: Host, cluster: Cluster) -> None:
    port = cluster.section(Memcached).port
    script = f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'version\\r\\n' >&3 && head -n 1 <&3"
    assert ask(host, "memcached does not answer", "bash -c %s", script).startswith("VERSION")
