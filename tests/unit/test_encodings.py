"""Text files in each encoding, among them the short and odd ones that mislead a detector."""

import pytest

from rackwright.inventory.findings import UnreadableError
from rackwright.inventory.text import read_spreadsheet_text, read_text

TEXTS = {
    "ascii": "name: a\n",
    "accent": "user,uid,name\nzoe,2000,Zoë\n",
    "cjk": "user,uid,name\nwei,2000,王伟\n",
    "cjk in a comment": "# 山田太郎\nname: a\n",
    "emoji": "# 🚀🔥\nname: a\n",
    "symbols": "# ±5 °C\nname: a\n",
    "frame": "# ═╬═╬═╬═╬═╬═╬═╬═╬═╬═╬═╬═╬═╬═╬═╬\nname: a\n",
    "punctuation": "#" * 70 + "\nClusterName=a\n",
    "mixed scripts": "user,uid,name\nu0,2000,aБcДeЖ王x\n",
    "garbled before": "# Ã©Ã¨\nname: a\n",
    "names another encoding": "# coding: cp1252\n# café\nname: a\n",
    "long": "NodeName=n1 CPUs=4\n" * 5000 + "# café\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["unmarked", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_is_read_as_it_was_written(saved, text, mark, encoding):
    file = saved((mark + text).encode(encoding))
    assert read_text(file) == text
    assert read_spreadsheet_text(file) == (text, None)


@pytest.mark.parametrize("data", [b"", "".encode("utf-8-sig"), "".encode("utf-16")])
def test_an_empty_file_is_an_empty_text(saved, data):
    assert read_text(saved(data)) == ""


@pytest.mark.parametrize("start", ["Zo", "Zox"], ids=["odd length", "even length"])
@pytest.mark.parametrize("letter", "ëÖßŒ€")
def test_one_letter_of_windows_1252_is_taken_from_a_spreadsheet_only(saved, start, letter):
    text = f"user,uid,name\nu,2000,{start}{letter}\n"
    file = saved(text.encode("cp1252"))
    assert read_spreadsheet_text(file) == (text, 2)
    with pytest.raises(UnreadableError, match="not valid UTF-8") as refusal:
        read_text(file)
    assert refusal.value.finding.line == 2


@pytest.mark.parametrize("read", [read_text, read_spreadsheet_text])
@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"user,uid,name\nu,2000,Zo\x81\n", 2, "not valid UTF-8"),
        (b"user,uid,name\nu,2000,Zox\x81\n", 2, "not valid UTF-8"),
        ("user,uid\nu,2000\n".encode("utf-16")[:-1], 1, "not valid UTF-8|U[+]0000"),
        (b"user,uid\nu,\x002000\n", 2, "U[+]0000"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_line(saved, read, data, line, cause):
    with pytest.raises(UnreadableError, match=cause) as refusal:
        read(saved(data))
    assert refusal.value.finding.line == line
