"""Files as people save them, and values as people write them."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rackwright.api import BadValueError, InventoryError, load
from rackwright.blueprints.render import render
from rackwright.model.units import parse_duration, parse_size, slurm_time
from tests.support import ROOT, example

LAB = (ROOT / "inventories/lab/cluster.yaml").read_text() + "# café\n"
SMALL = "name: a\nnodes: [{names: n, roles: [head, compute]}]\n"


@pytest.mark.parametrize(
    "saved",
    [
        LAB.encode("utf-8-sig"),
        LAB.replace("\n", "\r\n").encode(),
        LAB.replace("\n", "\r").encode(),
        LAB.replace("\n", "\r\n").encode("utf-16"),
        LAB.encode("utf-16-le"),
        LAB.encode("utf-16-be"),
        f"---\n{LAB}...\n".encode(),
        LAB.replace("72h", "3-00:00:00").encode(),
        LAB.replace("72h", "72:00:00").encode(),
        LAB.replace("2 GiB", "2G").encode(),
        LAB.replace("a100-sxm4-80gb", "NVIDIA A100-SXM4-80GB").encode(),
        LAB.replace("[head]", "Head").replace("default: true", "default: Yes").encode(),
    ],
    ids=range(12),
)
def test_other_ways_to_save_give_the_same_cluster(tmp_path, saved):
    (tmp_path / "cluster.yaml").write_bytes(saved)
    assert dict(load(tmp_path).inventory) == dict(load(ROOT / "inventories/lab").inventory)


def test_a_legacy_encoding_is_named(tmp_path):
    (tmp_path / "cluster.yaml").write_bytes(LAB.encode("cp1252"))
    with pytest.raises(InventoryError, match=f":{LAB.count(chr(10))}: .*not valid UTF-8"):
        load(tmp_path)


def test_yaml_guesses_nothing(cluster_from):
    cluster = cluster_from(
        SMALL + "users: {no: {uid: 2001, groups: [on], full_name: 0750}, null: {uid: 2002}}\n"
        "slurm: {settings: {MinJobAge: 0750, SrunPortRange: 22.10, JobRequeue: no}}\n"
    )
    assert list(cluster.inventory.users) == ["no", "null"]
    assert cluster.inventory.users["no"].groups == ["on"]
    assert cluster.inventory.users["no"].full_name == "0750"
    assert list(cluster.inventory.slurm.settings.values()) == ["0750", "22.10", "no"]


def test_anchors_merges_and_empty_sections(cluster_from):
    cluster = cluster_from(
        "name: a\nusers:\nnodes:\n- &a {names: a, roles: head, cpus: 4}\n"
        "- {<<: *a, names: b, roles: compute}\n"
    )
    assert cluster.by_name["b"].group.cpus.total == 4
    assert cluster.by_name["b"].group.roles == ["compute"]


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 15)
)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "empty"),
        ("- a\n", 1, "no `key: value`"),
        (SMALL + "users:\n\tada: {}\n", 4, "tab"),
        ("os:\xa0debian-13\n" + SMALL, 1, "no-break space"),
        (f"```yaml\n{SMALL}```\n", 1, "Markdown fence"),
        (SMALL + "---\nname: b\n", 4, "second YAML document"),
        (SMALL + "os: !!python/name:os.system x\n", 3, "tag"),
        (SMALL + "os: &a [*a]\n", 3, "no finished &a"),
        (SMALL + "users: {ada: {uid: 02001}}\n", 3, "octal"),
        (SMALL + "slurm: {version: 22.10}\n", 3, "'22.10' is not a supported"),
        (SMALL + "version: 2\n", 3, "version 1"),
        (SMALL + "os: \x00\n", 3, "U+0000"),
        (SMALL + "#" * 20_000_000, 1, "20 MB"),
        (SMALL + "os: " + "[" * 100_000, 3, "nesting"),
        (SMALL + BOMB, 8, "aliases expanded"),
        ("name: a\nnodes:\n- names: n[1-999999999]x[1-999999999]\n", 3, "50,000"),
        ("name: a\nnodes:\n- names: a[1-30000]\n- names: b[1-30000]\n", 4, "50,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 30 else "",
)
def test_unreadable_files_name_line_and_cause(mistakes, text, line, cause):
    (finding,) = mistakes(text)
    assert cause in finding.cause
    assert finding.line == line


def test_an_unquoted_hostlist_in_braces_gets_its_own_fix(mistakes):
    (finding,) = mistakes(SMALL + "partitions:\n  a: {nodes: gpu[1-2]}\n")
    assert (finding.line, "in quotes" in finding.fix) == (4, True)


@pytest.mark.parametrize("text", ["36h", "1.5 days", "1d 12h", "1-12", "1-12:00:00", "36:00:00"])
def test_durations(text):
    assert parse_duration(text) == 36 * 3600


@given(st.integers(1, 365 * 86_400))
def test_slurm_times_read_back(seconds):
    assert parse_duration(slurm_time(seconds)) == seconds


@pytest.mark.parametrize("text", ["512G", "512 GiB", "512gb", "0.5T", "524288 MiB"])
def test_sizes(text):
    assert parse_size(text) == 524_288


@pytest.mark.parametrize(
    ("parse", "text"),
    [(parse_duration, text) for text in ("72", "3:00", "0h", "-1h", "1,5h", "3 moons", "1:60:00")]
    + [(parse_size, text) for text in ("512", "1,024G", "1.024G", "0G", "lots")],
)
def test_ambiguous_amounts_are_refused(parse, text):
    with pytest.raises(BadValueError):
        parse(text)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


JUNK = st.recursive(
    st.none()
    | st.sampled_from(["", "0", "head", "a b", "gpu[1", "/", "x\ny"])
    | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


@given(st.lists(st.tuples(st.sampled_from(list(places(example()))), JUNK), min_size=1, max_size=4))
def test_any_damage_gives_findings_or_a_cluster_that_renders(tmp_path_factory, damage):
    inventory = example()
    for path, junk in sorted(damage, key=lambda item: -len(item[0])):
        here = inventory
        for key in path[:-1]:
            here = here[key]
        here[path[-1]] = junk
    folder = tmp_path_factory.mktemp("damaged")
    (folder / "cluster.yaml").write_text(yaml.safe_dump(inventory))
    try:
        cluster = load(folder)
    except InventoryError as error:
        assert error.findings
    else:
        assert render(cluster, [cluster.head], folder / "out") > 0
