"""What a cached snapshot is filed under. The lab tests save and load real ones."""

import shutil

import pytest

import rackwright
from rackwright.inventory.load import check
from rackwright.lab import cache, tools
from tests.support import save


@pytest.fixture
def place(tmp_path, lab_inventory, monkeypatch):
    save(tmp_path / "site/motd", "", "__init__.py")
    save(tmp_path / "site", "user,uid\nlin,2003\n", "people.csv")
    lab_inventory |= {"site_roles": ["motd"], "roster": "people.csv"}
    monkeypatch.setattr(tools, "require", lambda: None)
    monkeypatch.setattr(tools, "run", lambda *_: "QEMU 7")

    def find(folder="site", per_group=None, bare=()):
        return cache.place_of(check(save(tmp_path / folder, lab_inventory)), per_group, list(bare))

    return find


def test_a_moved_checkout_finds_the_same_snapshot(place, tmp_path):
    first = place()
    shutil.copytree(tmp_path / "site", tmp_path / "moved")
    assert place("moved") == first


def test_each_ingredient_leads_to_another_snapshot(place, tmp_path, lab_inventory, monkeypatch):
    places = [place(), place(per_group=1), place(bare=["gpu02"])]
    lab_inventory["partitions"]["gpu"]["max_time"] = "96h"
    places.append(place())
    save(tmp_path / "site", "user,uid\nlin,2004\n", "people.csv")
    places.append(place())
    save(tmp_path / "site/motd", "Welcome", "text.j2")
    places.append(place())
    monkeypatch.setattr(tools, "run", lambda *_: "QEMU 8")
    places.append(place())

    # In a checkout, the roles are a link in the package.
    template = save(tmp_path / "roles", "one", "unit.j2")
    monkeypatch.setattr(rackwright, "__file__", str(save(tmp_path / "code", "", "__init__.py")))
    (tmp_path / "code/roles").symlink_to(template.parent)
    places.append(place())
    template.write_text("two")
    places.append(place())
    assert len(set(places)) == len(places)


@pytest.mark.parametrize("name", ["../elsewhere", ".hidden", "a b", ""])
def test_a_snapshots_name_stays_inside_its_folder(cli, name):
    with pytest.raises(SystemExit, match="2"):
        cli("lab", "snapshot", name)
