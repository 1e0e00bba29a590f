"""`usage` against the real slurmdbd's own rollup."""

import csv
import shlex
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests.lab.accounting import history
from tests.support import rackwright, rackwright_json, save

pytestmark = [pytest.mark.lab, pytest.mark.slow]
BUDGETS = {"policy": {"groups": {"vision": {"gpu_hours": 100_000, "per": "month"}}}}


@pytest.mark.parametrize("system", ["debian-12", "debian-13"])
def test_the_totals_agree_with_sreport(tmp_path, system):
    def ago(**span):
        return f"{datetime.now(UTC) - timedelta(**span):%Y-%m-%dT%H:00}"

    since, until = ago(days=6, hours=5), ago(hours=2)
    report = "sreport -nP -t seconds -T gres/gpu,gres/gpu:a100,gres/gpu:v100 cluster "
    report += (
        f"UserUtilizationByAccount start={since} end={until} format=Login,Account,TresName,Used"
    )
    both = f"sacctmgr -i rollup {ago(days=9)} {ago(hours=0)} >&2; {report}"
    with history(tmp_path, 2000, 3 * 86400, f"sh -c {shlex.quote(both)}", system) as (node, said):
        window = (tmp_path, "--since", since, "--until", until)
        found = rackwright_json("usage", *window)
        table = list(csv.DictReader(rackwright("usage", *window, "--csv").stdout.splitlines()))
        assert "GPU-hours" in rackwright("usage", tmp_path).stdout
        save(tmp_path, yaml.safe_load((tmp_path / "cluster.yaml").read_text()) | BUDGETS)
        vision = rackwright_json("usage", *window, "--group", "vision")
        ada = rackwright_json("usage", *window, "--user", "ada")
        month = rackwright_json("usage", tmp_path, "--month", "last", "--group", "vision")
        nobody = rackwright("usage", tmp_path, "--user", "'; DROP TABLE x; $(id) %s", status=1)
        assert "there is no user" in nobody.stderr
        late = rackwright("usage", tmp_path, "--since", "2999-01-01", status=1)
        assert "the window is empty" in late.stderr
        node.run("mariadb-admin shutdown")
        assert "database does not answer" in rackwright("usage", tmp_path, status=1).stderr

    expected = {"users": Counter(), "groups": Counter(), "gpu_types": Counter()}
    for user, account, resource, seconds in (line.split("|") for line in said.splitlines()):
        kind = resource.partition(":")[2]
        names = {"gpu_types": kind} if kind else {"users": user, "groups": account}
        for key, name in names.items():
            expected[key][name] += int(seconds)
    assert [len(names) for names in expected.values()] == [6, 3, 2]
    for key, seconds in expected.items():
        assert {row["name"]: round(row["gpu_hours"] * 3600) for row in found[key]} == seconds
    assert round(found["gpu_hours"] * 3600) == expected["users"].total()
    assert {row["name"]: row["entitled"] for row in found["groups"]}["vision"] == 0.5
    assert float(table[0]["gpu_hours"]) == found["users"][0]["gpu_hours"]
    assert round(vision["gpu_hours"] * 3600) == expected["groups"]["vision"]
    assert round(ada["gpu_hours"] * 3600) == expected["users"]["ada"]
    assert [row["name"] for row in ada["users"]] == ["ada"]
    (budget,) = month["budgets"]
    assert all(budget[key] == month[key] for key in ("since", "until", "gpu_hours"))
