"""Records what the import did with each setting, so that none is dropped in silence."""

from collections.abc import Iterable
from pathlib import Path

from rackwright.adoption.syntax import Fields, Line, Setting
from rackwright.inventory.findings import Finding

MODELLED, PASSED, REPORTED = "modelled", "passed through", "reported"


class NoAction(str):
    """The fix of a note that only informs. The notes that need a decision come before those."""


NONE_NEEDED = NoAction("none needed")


class Ledger:
    """The fate of each setting, and the notes for the import's report.

    A setting is modelled if a key of the inventory stands for it, passed through if the inventory
    keeps it as a raw Slurm setting, and reported if it is changed or left out.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        self.fates: dict[Setting, str] = {}
        # By cause, so that what several lines have in common is said once.
        self._notes: dict[str, Finding] = {}

    @property
    def notes(self) -> list[Finding]:
        """All the notes, with the decisions first."""
        return self.decisions + self.remarks

    @property
    def decisions(self) -> list[Finding]:
        """The notes that the admin has to act on, or at least to weigh."""
        return [note for note in self._in_order() if not isinstance(note.fix, NoAction)]

    @property
    def remarks(self) -> list[Finding]:
        return [note for note in self._in_order() if isinstance(note.fix, NoAction)]

    def _in_order(self) -> list[Finding]:
        """The notes by file and line. Those that are about no one line come last."""
        return sorted(self._notes.values(), key=lambda note: (not note.line, note.file, note.line))

    def model(self, *settings: Setting | None) -> None:
        """Records that a key of the inventory stands for each setting. None is skipped."""
        for setting in filter(None, settings):
            self.fates.setdefault(setting, MODELLED)

    def pass_through(self, setting: Setting) -> str:
        """Records that a setting is kept as it is, and returns its value."""
        self.fates.setdefault(setting, PASSED)
        return setting.value

    def report(self, setting: Setting, cause: str, fix: str) -> None:
        """Records that the inventory does not keep a setting as it is, and adds a note."""
        self.fates[setting] = REPORTED
        self.note(setting, cause, fix)

    def leave_out(self, setting: Setting, why: str, fix: str = NONE_NEEDED) -> None:
        """Reports that a setting is dropped."""
        self.report(setting, f"{setting} is left out: {why}", fix)

    def note(self, setting: Setting | None, cause: str, fix: str) -> None:
        """Adds a note about a setting, or with None, about the whole file."""
        if setting:
            note = Finding(
                setting.line, cause, fix, setting.key, warning=True, file=str(setting.file)
            )
        else:
            note = Finding(0, cause, fix, warning=True, file=str(self.file))
        self._notes.setdefault(cause, note)

    def by_key(self, settings: Iterable[Setting]) -> Fields:
        """The settings by lower-case key. Of a repeated key the last counts, as in Slurm."""
        fields: Fields = {}
        for setting in settings:
            earlier = fields.get(setting.name)
            if earlier and earlier.value == setting.value:
                self.model(earlier)
            elif earlier:
                self.leave_out(earlier, f"{setting.file}:{setting.line} sets it again")
            fields[setting.name] = setting
        return fields

    def treat_alike(self, setting: Setting, twin: Setting) -> None:
        """Gives a setting the fate of its twin on an equal line, whose note speaks for both."""
        if twin in self.fates:
            self.fates.setdefault(setting, self.fates[twin])

    def report_unused(self, lines: Iterable[Line]) -> None:
        """Reports each setting that nothing used, such as a DEFAULT that all lines override."""
        for line in lines:
            for setting in line:
                if setting not in self.fates:
                    self.leave_out(setting, "it has no effect on any node or partition")
