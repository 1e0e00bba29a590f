import json
import re
import subprocess

import pytest
import yaml
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from rackwright.adoption.convert import convert
from rackwright.api import InventoryError, load
from rackwright.blueprints.render import render
from rackwright.common.errors import RackwrightError
from rackwright.inventory.load import check
from rackwright.lab.lifecycle import write_inventory
from rackwright.lab.scale import scale_down
from rackwright.roles.slurm.conf import slurm_conf
from tests.support import ROOT, save

SITES = ROOT / "tests" / "sites"
START = "ClusterName=a\nSlurmctldHost=head\n"


@pytest.fixture
def imported(tmp_path):
    """The inventory as data, and its report as one text."""

    def run(text, gres=None, **options):
        if gres:
            save(tmp_path, gres, "gres.conf")
        result = convert(save(tmp_path, START + text, "slurm.conf"), **options)
        assert result.ok, result.problems
        return yaml.safe_load(result.text), "\n".join(f"{n.cause}; {n.fix}" for n in result.notes)

    return run


@pytest.fixture
def site(tmp_path):
    return lambda name: save(tmp_path / name, convert(SITES / name / "slurm.conf").text)


def test_nodes_and_partitions_render_as_they_were(site):
    lines = slurm_conf(load(site("veteran"))).splitlines()
    assert [line for line in lines if line.startswith(("NodeName=node", "Partition"))] == [
        "NodeName=node[1,3] CPUs=44 RealMemory=515000 Gres=gpu:8",
        "NodeName=node2 NodeAddr=node2 CPUs=44 RealMemory=515000 Gres=gpu:8",
        "PartitionName=long Nodes=node[1-3] Default=NO MaxTime=UNLIMITED State=UP "
        "OverSubscribe=YES:4 PriorityJobFactor=20 PriorityTier=20",
        "PartitionName=short Nodes=half1,wrong1,bare1 Default=NO MaxTime=01:00:00 State=UP",
    ]
    assert {"SlurmctldHost=node2(10.9.0.2)", "CredType=cred/munge", "KillWait=45"} <= set(lines)


def test_gres_conf_and_the_sites_programs_reach_the_nodes(site, tmp_path):
    cluster, out = load(site("campus")), tmp_path / "out"
    render(cluster, cluster.group_leaders, out)
    gres = {n: (out / n / "etc/slurm/gres.conf").read_text() for n in ("gpu1", "gpu4", "mix1")}
    assert gres["gpu1"].endswith("Name=gpu Type=A100 Flags=nvidia_gpu_env File=/dev/nvidia[0-3]\n")
    assert gres["gpu4"].endswith("Name=gpu Type=A100 File=/dev/nvidia[2-3] Cores=16-31\n")
    assert gres["mix1"].endswith("File=/dev/nvidia2\nName=mps Count=300\n")
    assert "/opt/site/prolog" in (out / "cpu01/etc/slurm/prolog.d/90-site").read_text()


def test_the_sites_steps_all_run_and_a_failure_counts(lab_inventory, cluster_from, tmp_path):
    for name, status in (("a", 3), ("b", 0)):
        save(tmp_path / "steps", f"#!/bin/sh\necho {name}; exit {status}\n", name).chmod(0o755)
    lab_inventory["slurm"] = {"epilog": [f"{tmp_path}/steps/*", f"{tmp_path}/none/*"]}
    cluster = cluster_from(lab_inventory)
    render(cluster, [cluster.by_name["gpu01"]], tmp_path / "out")
    step = tmp_path / "out/gpu01/etc/slurm/epilog.d/90-site"
    done = subprocess.run(["sh", step], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("a\nb\n", 3)


@pytest.mark.parametrize("name", ["campus", "veteran"])
def test_every_setting_has_a_fate_and_each_report_a_note(cli, name):
    status, out, _ = cli("import", SITES / name / "slurm.conf", "--json")
    result = json.loads(out)
    assert status == 0 and result["ok"]
    text = "".join(file.read_text() for file in (SITES / name).rglob("*.conf"))
    # An = inside a value does not follow a word at the start of a line or after a space.
    keys = re.findall(r"(?<!\S)(\w+) ?=", re.sub(r"#.*|(?<=,)\\\n", "", text))
    assert sorted(row["key"] for row in result["settings"]) == sorted(keys)
    noted = {(note["file"], note["line"], note["key"]) for note in result["notes"]}
    reported = [row for row in result["settings"] if row["fate"] == "reported"]
    assert reported and all((r["file"], r["line"], r["key"]) in noted for r in reported)


@pytest.mark.parametrize("name", ["campus", "veteran"])
def test_an_import_can_be_rehearsed(site, tmp_path, name):
    loaded = check(site(name))
    small = write_inventory(scale_down(loaded), tmp_path)
    kinds = [{k for node in c.nodes for k in node.gpu_counts} for c in (small, loaded.cluster)]
    assert kinds[0] == kinds[1]
    assert not re.search("QOS=|DefMemPerCPU=2000|ib-gpu|shelf7", slurm_conf(small))


def test_a_rehearsal_keeps_its_own_nodes_out_of_service(tmp_path, lab_inventory):
    lab_inventory["nodes"][2] |= {"names": "gpu[01-09]", "address": "10.0.0.[1-9]"}
    lab_inventory["out_of_service"] = {"gpu[02-03]": "fan", "gpu09": "disk"}
    small = scale_down(check(save(tmp_path, lab_inventory))).inventory
    assert small["out_of_service"] == {"gpu02": "fan"}


@pytest.mark.parametrize(
    ("gres", "gres_conf", "gpus"),
    [
        ("gpu:t4:2", "", {"model": "t4", "count": 2}),
        ("gpu:RTX8000", "", {"model": "quadro-rtx-8000", "count": 1, "type": "RTX8000"}),
        ("gpu:h200:4", "", {"model": "unknown", "count": 4, "type": "h200"}),
        ("gpu:titan:4", "", {"model": "unknown", "count": 4, "type": "titan"}),
        ("gpu:a4500:4", "", {"model": "rtx-a4500", "count": 4}),
        ("gpu:2080:4", "", {"model": "unknown", "count": 4, "type": "2080"}),
        ("gpu:4", "", {"model": "unknown", "count": 4}),
        ("gpu", "Name=gpu Type=l40s File=/dev/nvidia0", {"model": "l40s", "count": 1, "type": ""}),
    ],
)
def test_a_model_is_named_only_where_the_type_leaves_no_doubt(imported, gres, gres_conf, gpus):
    inventory, report = imported(f"NodeName=g1 RealMemory=9 Gres={gres}\n", gres_conf)
    assert inventory["nodes"][1]["gpus"] == [gpus]
    assert ("`rackwright discover g1` fills it in" in report) == (gpus["model"] == "unknown")


def test_the_guide_works_without_types_or_a_default_partition(site, tmp_path):
    cluster = load(site("veteran"))
    render(cluster, [cluster.head], tmp_path / "out")
    guide = next((tmp_path / "out").rglob("guide.md")).read_text()
    assert "#SBATCH --partition=long --gres=gpu:1\n" in guide
    assert "| 8 x GPU | `--gres=gpu:1`" in guide and "gpu::" not in guide


def test_nodes_with_equal_lines_of_gres_conf_stay_one_group(imported):
    gres = "".join(f"NodeName=g{n} Name=gpu File=/dev/nvidia{n // 3}\n" for n in (1, 2, 3))
    inventory, report = imported("NodeName=g[1-3] Gres=gpu:1\n", gres)
    groups = [(group["names"], group.get("gres_conf")) for group in inventory["nodes"][1:]]
    assert groups == [("g[1-2]", None), ("g3", ["Name=gpu File=/dev/nvidia1"])]
    assert "left out" not in report


def test_nodes_that_are_down_go_out_of_service(imported):
    inventory, _ = imported(
        "NodeName=n[1-4]\nNodeName=m1 State=DRAIN\n"
        'DownNodes=n[2-3] State=DOWN Reason="fan \\#2: see log"\n'
    )
    assert inventory["out_of_service"] == {"m1": "set in slurm.conf", "n[2-3]": "fan #2: see log"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("SlurmctldHost=spare", "roles: [backup-head]"),
        ("Prolog=/etc/slurm/prolog", "list its new path under slurm.prolog"),
        ("StateSaveLocation=/tmp", "StateSaveLocation=/tmp becomes"),
        ("MaxJobCuont=5", "did you mean 'MaxJobCount'"),
        ("SelectType=select/linear", "becomes select/cons_tres"),
        ("NodeName=n1 Colour=red", "Colour=red is left out"),
        ("NodeName=DEFAULT Weight=3", "Weight=3 is left out: it has no effect"),
        ("NodeName=n1\nPartitionName=empty MaxTime=5", "PartitionName=empty is left out"),
        ("FrontendName=f1", "FrontendName=f1 is left out"),
    ],
)
def test_what_is_not_kept_is_reported(imported, text, said):
    assert said in imported(text + "\n")[1]


@pytest.mark.parametrize(
    "line", ["JobCompPass=hunter2", "StoragePass=hunter2", "JobCompPass=a hunter2"]
)
@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_password_is_never_printed(cli, tmp_path, line, options):
    _, out, errors = cli("import", save(tmp_path, f"{START}{line}\n", "slurm.conf"), *options)
    assert line.partition("=")[0] in out + errors
    assert "hunter2" not in out + errors


def test_the_uid_comes_from_passwd(imported, tmp_path):
    passwd = save(tmp_path, "slurmrestd:x:9:9::/:\nslurm:x:981:981::/:/bin/false\n", "passwd")
    assert imported("", passwd=passwd)[0]["slurm"]["uid"] == 981


def test_an_include_is_found_in_a_copy_of_the_folder(imported, tmp_path):
    save(tmp_path / "conf.d", "NodeName=n1 CPUs=4\n", "n.conf")
    inventory, report = imported("Include /no/such/etc/conf.d/n.conf\n")
    assert inventory["nodes"][1]["cpus"] == 4
    assert "is read in its place" in report


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Include slurm.conf", "including itself"),
        ("Include conf.d/*.conf", "no wildcards"),
        ("NodeName=n[1-999999999]", "past the limit"),
        ("NodeName=n[1-3", "do not pair up"),
        ("NodeName=n1,n1", "already defined"),
        ("NodeName=n1 RealMemory=64G", "counted in MiB"),
        ("NodeName=n[1-3] NodeAddr=10.0.0.[1-2]", "2 values for 3 nodes"),
        ("NodeName=n1 \\\nNodeName=n2", "does not start its line"),
        ("PartitionName=p Nodes=ghost", "no NodeName line has ghost"),
        ("PartitionName=p Nodes=n1 MaxTime=2d\nNodeName=n1", "days-hours"),
        ("just words", "expected Key=value"),
        ("NodeName=n1.a.org,n1.b.org", "would both be n1"),
        ("NodeName=1st", "'1st' cannot be a node's name"),
    ],
)
def test_bad_input_is_refused_with_its_line(cli, tmp_path, text, said):
    status, out, errors = cli("import", save(tmp_path, START + text, "slurm.conf"))
    assert (status, out) == (1, "")
    assert "slurm.conf:3: error" in errors and said in errors


def test_a_result_that_check_refuses_is_only_a_draft(cli, tmp_path):
    file = save(tmp_path, START + "NodeName=n[1-2] NodeAddr=10.0.0.1,10.0.0.1\n", "slurm.conf")
    status, out, errors = cli("import", file)
    assert (status, out) == (1, "")
    line = int(re.search(r"cluster.yaml:(\d+): error: .*address used more than once", errors)[1])
    draft = json.loads(cli("import", file, "--json")[1])
    assert not draft["ok"] and "address:" in draft["inventory"].splitlines()[line - 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same(tmp_path, encoding):
    text = (SITES / "veteran" / "slurm.conf").read_text().replace(" Real", " \\\n Real")
    plain = convert(save(tmp_path, text, "slurm.conf")).text
    (tmp_path / "slurm.conf").write_text(text, encoding, newline="\r\n")
    assert convert(tmp_path / "slurm.conf").text == plain


_KEYS = "CPUs Sockets Boards ThreadsPerCore RealMemory MemSpecLimit Gres Features NodeAddr Port"
_KEYS += " NodeHostname State Reason Nodes MaxTime DefaultTime Default Priority DefMemPerGPU"
_STARTS = "NodeName=n[1-2] NodeName=DEFAULT NodeName=head PartitionName=p NodeSet=s DownNodes=n1"
_STARTS += " Prolog= Licenses= ControlMachine= ClusterName= SlurmctldHost= StateSaveLocation="
_VALUES = st.sampled_from(["0", "2", "n1", "ALL", "s", "gpu:2", "gpu:a:0", "YES", '""', "1-2"])
_VALUES |= st.text('ab1[]-,:"\\#*{ é\t', max_size=6)
_PAIRS = st.builds("{}={}".format, st.sampled_from(_KEYS.split()), _VALUES)
_LINES = st.builds(
    lambda start, value, pairs: " ".join([start + value * start.endswith("="), *pairs]),
    st.sampled_from(_STARTS.split()),
    _VALUES,
    st.lists(_PAIRS, max_size=3),
)


@seed(7)
@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(_LINES, max_size=3))
def test_any_file_gives_an_inventory_or_a_clear_refusal(tmp_path_factory, lines):
    folder = tmp_path_factory.getbasetemp() / "any"
    try:
        result = convert(save(folder, START + "\n".join(lines), "slurm.conf"))
    except InventoryError as error:
        assert all(finding.line and finding.fix for finding in error.findings)
    except RackwrightError as error:
        assert error.fix
    else:
        assert yaml.safe_load(result.text)["slurm"]["as_written"]
        assert not result.ok or "SlurmctldHost=" in slurm_conf(load(save(folder, result.text)))
