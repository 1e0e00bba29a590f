"""Reads a file the way Slurm does: comments, continued lines, includes and Key=value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rackwright.common import hostlist
from rackwright.common.errors import BadValueError, quoted
from rackwright.inventory.findings import Finding, InventoryError, UnreadableError
from rackwright.inventory.text import read_text

MAX_FILES = 200
MAX_SETTINGS = 500_000

_PAIR = re.compile(r'\s*([A-Za-z0-9_.]+)\s*=\s*(?:"([^"]*)"(?=\s|$)|(\S*))')
_BEFORE_COMMENT = re.compile(r"(?:[^#\\]|\\.?)*+")
_INCLUDE = re.compile(r"(?i)include\s+(\S+)")


@dataclass(frozen=True, eq=False)
class Setting:
    """One Key=value, and where it is written."""

    file: Path
    line: int
    key: str
    value: str

    @property
    def name(self) -> str:
        """The key in lower case, since Slurm ignores the case of keys."""
        return self.key.lower()

    def __str__(self) -> str:
        """The setting for a message, without the value if that may be a password."""
        return self.key if "pass" in self.name else f"{self.key}={self.value}"

    def refusal(self, cause: str, fix: str) -> InventoryError:
        """The error to raise if this setting stops the import."""
        return _refusal(self.file, self.line, cause, fix)

    def hosts(self) -> list[str]:
        """The value, expanded as a hostlist."""
        try:
            return hostlist.expand(self.value)
        except BadValueError as error:
            raise self.refusal(f"{self.key}: {error.cause}", error.fix) from None

    def number(self) -> int:
        """The value as a whole number. A k after it multiplies by 1024."""
        if not (match := re.fullmatch(r"([0-9]{1,9})([kK]?)", self.value)):
            cause = f"{self.key} is {quoted(self.value)}, not a whole number of up to 9 digits"
            raise self.refusal(cause, "write digits only; memory is counted in MiB")
        digits, kilo = match.groups()
        if re.fullmatch("0[0-7]+", digits):
            cause = f"{self} starts with 0, so Slurm reads it as octal"
            raise self.refusal(cause, "write the decimal number without leading zeros")
        return int(digits) * 1024 if kilo else int(digits)


# A line's settings, in order. The first says what kind of line it is.
Line = list[Setting]
# Settings by their lower-case key.
Fields = dict[str, Setting]


class Reader:
    """Reads one of Slurm's files, and those that it includes, into ``lines``."""

    def __init__(self, file: Path, cluster_name: str = "") -> None:
        self.lines: list[Line] = []
        # Includes that were read from the main file's folder, in place of the path they name.
        self.moved: list[tuple[Setting, Path]] = []
        self.cluster_name = cluster_name
        self._folder = file.parent
        self._files = self._settings = 0
        self._read(file, (file.resolve(),))

    def _read(self, file: Path, chain: tuple[Path, ...]) -> None:
        """Reads one file. ``chain`` has it and those that include it, to catch a loop."""
        for number, text in _logical_lines(file):
            if include := _INCLUDE.fullmatch(text):
                self._include(Setting(file, number, "Include", include[1]), chain)
                continue
            line = list(_settings(file, number, text))
            self.lines.append(line)
            self._settings += len(line)
            if self._settings > MAX_SETTINGS:
                cause = f"the files are past the limit of {MAX_SETTINGS:,} settings"
                raise line[0].refusal(cause, "name similar nodes with one hostlist")
            for setting in line:
                if setting.name == "clustername":
                    self.cluster_name = setting.value.lower()

    def _include(self, include: Setting, chain: tuple[Path, ...]) -> None:
        named = Path(include.value.replace("%c", self.cluster_name))
        # A copy of /etc/slurm still includes /etc/slurm/conf.d/a.conf. So for an absolute path,
        # also try ever shorter ends of it in the copy's folder, down to a.conf.
        tails = [Path(*named.parts[start:]) for start in range(len(named.parts))]
        if not named.is_absolute():
            tails = tails[:1]
        candidates = [self._folder / path for path in tails]
        file = next((path for path in candidates if path.is_file()), None)
        if file is None:
            if "*" in include.value:
                fix = "name each file: Slurm has no wildcards"
            else:
                fix = f"copy it into {self._folder}"
            raise include.refusal(f"the included file {quoted(named)} is not there", fix)
        if file.resolve() in chain:
            raise include.refusal(f"{file} ends up including itself", "delete this line")
        self._files += 1
        if self._files > MAX_FILES:
            raise include.refusal(f"over {MAX_FILES} files are included", "join some of them")
        if file != candidates[0]:
            self.moved.append((include, file))
        self._read(file, (*chain, file.resolve()))


def text_of(file: Path) -> str:
    try:
        return read_text(file)
    except UnreadableError as error:
        raise InventoryError(file, [error.finding]) from None


def _logical_lines(file: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number, without comments, and joined where it is continued."""
    pieces: list[str] = []
    for number, physical in enumerate([*text_of(file).split("\n"), ""], start=1):
        code = _BEFORE_COMMENT.match(physical)
        text = code[0].rstrip() if code else ""
        # Two backslashes stand for one, so only an odd number of them continues the line.
        backslashes = len(text) - len(text.rstrip("\\"))
        is_continued = backslashes % 2 == 1
        pieces.append(text[:-1] if is_continued else text)
        if not is_continued:
            if whole := re.sub(r"\\(.)", r"\1", "".join(pieces)).strip():
                yield number - len(pieces) + 1, whole
            pieces = []


def _settings(file: Path, number: int, text: str) -> Iterator[Setting]:
    """Splits one line into its Key=value pairs."""
    position, after = 0, ""
    while position < len(text):
        pair = _PAIR.match(text, position)
        if not pair:
            # The text itself is not shown: it may be part of a password.
            raise _refusal(
                file,
                number,
                f"expected Key=value {after or 'at the start of the line'}",
                'put a value with spaces in "quotes", and start a comment with #',
            )
        yield Setting(file, number, pair[1], pair[2] or pair[3] or "")
        position, after = pair.end(), f"after {pair[1]}"


def _refusal(file: Path, line: int, cause: str, fix: str) -> InventoryError:
    return InventoryError(file, [Finding(line, cause, fix)])
