"""The steps that a page of the manual prints: files to save, edits, and commands."""

import re
import shlex
from typing import NamedTuple

from rackwright.cli import parser
from tests.support import ROOT

DOCS = ROOT / "docs"
# A block that is a file, or an edit of one, follows a sentence that ends with the file's name.
_BLOCK = re.compile(
    r"(?:`(?P<path>[\w./]+)`:\n\n)?^```(?P<kind>\w+)\n(?P<text>.*?)^```", re.M | re.S
)


class Save(NamedTuple):
    path: str
    text: str

    def apply(self, folder):
        (folder / self.path).write_text(self.text)


class Edit(NamedTuple):
    path: str
    diff: str

    def apply(self, folder):
        file, lines = folder / self.path, self.diff.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        assert file.read_text().count(old) == 1, old
        file.write_text(file.read_text().replace(old, new))


class AtTheDesk(NamedTuple):
    """A command on the admin's own machine."""

    line: str

    @property
    def arguments(self):
        """What rackwright's parser makes of it, or None if it runs another program."""
        program, *words = shlex.split(re.split(" >|;", self.line.lstrip("("))[0], comments=True)
        return parser.parse(words) if program == "rackwright" and words != ["--version"] else None


class OnANode(NamedTuple):
    user: str
    node: str
    line: str


def steps(page):
    for block in _BLOCK.finditer((DOCS / page).read_text()):
        path, kind, text = block.groups()
        if kind == "sh":
            yield from map(AtTheDesk, text.splitlines())
        elif kind == "console":
            for line in text.splitlines():
                yield OnANode(*re.fullmatch(r"(\w+)@(\w+)\$ (.*)", line).groups())
        else:
            assert path, f"{page} does not say which file this is:\n{text}"
            yield (Edit if kind == "diff" else Save)(path, text)
