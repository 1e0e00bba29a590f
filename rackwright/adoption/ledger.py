"""What became of each setting: it is modelled, passed through or reported."""

from collections.abc import Iterable
from pathlib import Path

from rackwright.adoption.syntax import Fields, Line, Setting
from rackwright.inventory.findings import Finding

MODELLED, PASSED, REPORTED = "modelled", "passed through", "reported"


class Ledger:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.fates: dict[Setting, str] = {}
        self._notes: dict[Finding, None] = {}

    @property
    def notes(self) -> list[Finding]:
        """By place; those about no one line come last."""
        return sorted(self._notes, key=lambda note: (not note.line, note.file, note.line))

    def model(self, *settings: Setting | None) -> None:
        for setting in filter(None, settings):
            self.fates.setdefault(setting, MODELLED)

    def pass_through(self, setting: Setting) -> str:
        self.fates.setdefault(setting, PASSED)
        return setting.value

    def report(self, setting: Setting, cause: str, fix: str) -> None:
        """For a setting that the inventory does not keep as it is."""
        self.fates[setting] = REPORTED
        self.note(setting, cause, fix)

    def leave_out(self, setting: Setting, why: str, fix: str = "none needed") -> None:
        self.report(setting, f"{setting} is left out: {why}", fix)

    def note(self, setting: Setting | None, cause: str, fix: str) -> None:
        file, line, key = (
            (setting.file, setting.line, setting.key) if setting else (self.file, 0, "")
        )
        self._notes[Finding(line, cause, fix, key, True, str(file))] = None

    def by_key(self, settings: Iterable[Setting]) -> Fields:
        """Of a key that is repeated, Slurm takes the last value."""
        fields: Fields = {}
        for setting in settings:
            earlier = fields.get(setting.name)
            if earlier and earlier.value == setting.value:
                self.model(earlier)
            elif earlier:
                self.leave_out(earlier, f"{setting.file}:{setting.line} sets it again")
            fields[setting.name] = setting
        return fields

    def close(self, lines: Iterable[Line]) -> None:
        """Whatever nothing has used, such as a DEFAULT that every line overrides."""
        for line in lines:
            for setting in line:
                if setting not in self.fates:
                    self.leave_out(setting, "it has no effect on any node or partition")
