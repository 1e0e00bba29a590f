"""Reads users from a CSV file, as a spreadsheet saves it."""

import csv
import io
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rackwright.common.errors import closest, quoted
from rackwright.inventory.findings import Finding, UnreadableError
from rackwright.inventory.text import read_spreadsheet_text
from rackwright.model.people import AccountName, Person

# The titles that a column may have, and the key that each stands for.
_COLUMNS = {
    **dict.fromkeys(("user", "username", "user_name", "login", "account"), "user"),
    **dict.fromkeys(("uid", "uid_number", "uidnumber"), "uid"),
    **dict.fromkeys(("full_name", "name"), "full_name"),
    **dict.fromkeys(("email", "e_mail", "mail", "email_address"), "email"),
    **dict.fromkeys(("groups", "group"), "groups"),
    **dict.fromkeys(("ssh_keys", "ssh_key", "public_key", "ssh_public_key"), "ssh_keys"),
    **dict.fromkeys(("expires", "expiry", "expiry_date"), "expires"),
    "shell": "shell",
}
# Patterns for other titles, and the column that was probably meant.
_HINTS = {
    r"expir|(^|_)(ends?|until|leaving)(_|$)": "expires",
    r"group": "groups",
    r"ssh|(^|_)keys?$": "ssh_keys",
}
# For the columns that hold a list: the pattern that separates the items in a cell.
_SEPARATORS = {"groups": r"[\s,;]+", "ssh_keys": r"\n|[\s,;]+(?=(?:ssh|ecdsa|sk)-\S+ AAAA)"}


@dataclass
class Roster:
    """The users in one CSV file, the line of each, and the mistakes that were found."""

    file: Path
    users: dict[str, Person] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def report(self, line: int, cause: str, fix: str, key: str = "", warning: bool = False) -> None:
        self.findings.append(Finding(line, cause, fix, key, warning, str(self.file)))


def read(file: Path) -> Roster:
    """Reads a roster. Mistakes in it become findings; only OSError is raised."""
    roster = Roster(file)
    try:
        text, line_in_windows_1252 = read_spreadsheet_text(file)
        if line_in_windows_1252:
            cause = "the file is not UTF-8, so it is read as Windows-1252"
            fix = "if names look wrong, save as CSV UTF-8"
            roster.report(line_in_windows_1252, cause, fix, warning=True)
        _read_rows(roster, text)
    except UnreadableError as error:
        roster.findings.append(replace(error.finding, file=str(file)))
    return roster


def _read_rows(roster: Roster, text: str) -> None:
    # A title, or Excel's sep=, may stand above the header. Blank lines keep the numbering.
    if header := re.search(r"(?im)^(.*[,;\t])?[ \"]*uid[ _]?(number)?[ \"]*([,;\t]|$)", text):
        text = "\n" * text.count("\n", 0, header.start()) + text[header.start() :]
    first_line = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t", key=first_line.count)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    columns: list[str | None] = []
    account_names = TypeAdapter(AccountName)
    line = 1
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and columns:
                _add_user(roster, line, columns, cells, account_names)
            elif any(cells):
                columns = _read_header(roster, line, cells)
            line = rows.line_num + 1
    except csv.Error as error:
        cause = f"the row cannot be read ({error}): the file may be cut off"
        raise UnreadableError(line, cause, "close its quotes, or export it again") from None
    if not columns:
        raise UnreadableError(1, "the roster is empty", "start it with the line user,uid")


def _read_header(roster: Roster, line: int, cells: list[str]) -> list[str | None]:
    """The key of Person that each column fills, or None for a column that is ignored."""
    names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
    columns = [_COLUMNS.get(name) for name in names]
    for cell, name, column in zip(cells, names, columns, strict=True):
        if column and columns.count(column) > 1:
            raise UnreadableError(line, f"two columns give {column}", f"rename {quoted(cell)}")
        meant = None if column else closest(name, _COLUMNS) or _column_hinted_at(name)
        if meant and _COLUMNS[meant] not in columns:
            cause = f"the column {quoted(cell)} is ignored"
            roster.report(line, cause, f"did you mean '{meant}'?", warning=True)
    for needed in ("user", "uid"):
        if needed not in columns:
            fix = "a row above the users has to name the columns, with user and uid among them"
            raise UnreadableError(line, f"there is no column {needed}", fix)
    return columns


def _column_hinted_at(name: str) -> str | None:
    """The column that a title such as "End date" may stand for.

    It gets a warning, because ignoring such a column changes who has access.
    """
    return next((column for hint, column in _HINTS.items() if re.search(hint, name)), None)


def _add_user(
    roster: Roster,
    line: int,
    columns: list[str | None],
    cells: list[str],
    account_names: TypeAdapter[str],
) -> None:
    """Adds the user in one row to the roster, or reports why it cannot."""
    if len(cells) < len(columns) or any(cells[len(columns) :]):
        cause = f"the row has {len(cells)} cells, and the header {len(columns)}"
        roster.report(line, cause, "the file may be cut off, or a comma needs quotes")
        return
    given = {key: cell for key, cell in zip(columns, cells, strict=False) if key and cell}
    lists = {
        key: re.split(separator, given[key])
        for key, separator in _SEPARATORS.items()
        if key in given
    }
    try:
        name = account_names.validate_python(given.pop("user", ""))
        values = given | {key: list(filter(None, items)) for key, items in lists.items()}
        person = Person.model_validate(values)
    except ValidationError as failure:
        for error in failure.errors():
            key = str(error["loc"][0]) if error["loc"] else "user"
            raised = error.get("ctx", {}).get("error")
            cause, fix = (raised.cause, raised.fix) if raised else ("it is empty", "fill it in")
            roster.report(line, cause, fix, key)
        return
    if name in roster.users:
        roster.report(line, f"{name} is also on line {roster.lines[name]}", "delete one row")
        return
    roster.users[name], roster.lines[name] = person, line
