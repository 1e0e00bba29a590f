from testinfra.host import Host

from rackwright.model.access import Access
from rackwright.rolekit.asking import ask
from rackwright.rolekit.check_scopes import on


@on(lambda cluster, node: cluster.section(Access).firewall)
def test_the_firewall_is_loaded(host: Host) -> None:
    trouble = "the rules are gone; run `systemctl reload rackwright-firewall`"
    assert "policy drop" in ask(host, trouble, "nft list table inet rackwright"), trouble
