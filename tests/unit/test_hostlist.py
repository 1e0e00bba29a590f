import pytest
from hypothesis import given
from hypothesis import strategies as st

from rackwright.common import hostlist
from rackwright.common.errors import BadValueError


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu[08-10]", "gpu08 gpu09 gpu10"),
        ("b, a,a", "b a a"),
        ("n[3,1-2]", "n3 n1 n2"),
        ("r[1-2]n[1-2]-ib", "r1n1-ib r1n2-ib r2n1-ib r2n2-ib"),
        ("10.0.0.[9-10]", "10.0.0.9 10.0.0.10"),
    ],
)
def test_expansion_keeps_order_and_repeats(text, names):
    assert hostlist.expand(text) == names.split()
    assert hostlist.count(text) == len(names.split())


@pytest.mark.parametrize(
    "text", ["", "a[1", "a]1[", "a[[1]]", "a[2-1]", "a[x]", "a[]", "a[0-50000]"]
)
def test_bad_hostlists_are_refused(text):
    with pytest.raises(BadValueError):
        hostlist.expand(text)


@given(st.lists(st.from_regex(r"(a|b-)0?[0-9]{0,2}", fullmatch=True), min_size=1))
def test_compression_loses_nothing(names):
    assert hostlist.expand(hostlist.compress(names)) == names


def test_compression_makes_ranges():
    assert hostlist.compress(["head", "g09", "g10", "g12"]) == "head,g[09-10,12]"
