"""Mistakes that have been traced to a line."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, order=True)
class Finding:
    """An error or a warning at a line of a file, with its cause and its fix."""

    line: int
    cause: str
    fix: str
    key: str = ""
    warning: bool = False
    # The file with the mistake, such as the roster. Empty means the inventory itself.
    file: str = ""

    def describe(self, file: Path) -> str:
        severity = "warning" if self.warning else "error"
        key = f"{self.key}: " if self.key else ""
        return f"{self.file or file}:{self.line}: {severity}: {key}{self.cause}\n  fix: {self.fix}"


class UnreadableError(Exception):
    """A mistake after which nothing more can be read from the file."""

    def __init__(self, line: int, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.finding = Finding(line, cause, fix)


class InventoryError(Exception):
    """Every mistake in one inventory."""

    def __init__(self, file: Path, findings: list[Finding]) -> None:
        super().__init__("\n".join(finding.describe(file) for finding in findings))
        self.file = file
        self.findings = findings
