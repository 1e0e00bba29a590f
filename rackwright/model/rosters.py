"""The `roster:` key: CSV files with more users."""

from typing import Annotated, Any

from pydantic import BeforeValidator, GetJsonSchemaHandler
from pydantic_core import CoreSchema

from rackwright.model.people import AccountName
from rackwright.model.values import Line, Many, Section, one_of

IGNORE = "ignore"
_MEANINGS = ("user", "uid", "full_name", "email", "groups", "ssh_keys", "expires", "shell", IGNORE)


class RosterFile(Section):
    """A CSV file with one user in each row."""

    file: Line
    """The path of the CSV file. A relative one starts at the inventory's folder."""
    groups: Many[AccountName] = []
    """The groups that everybody in the file belongs to, such as [cs5xx]."""
    columns: dict[Line, Annotated[str, one_of("column", _MEANINGS)]] = {}
    """What the file's own column titles mean, such as {NetID: user, End date: expires, Major:
    ignore}. Several columns may give full_name.
    """


def _as_files(value: object) -> object:
    entries = value if isinstance(value, list) else [value] if value else []
    return [{"file": entry} if isinstance(entry, str) else entry for entry in entries]


class _ShortForms:
    """Tells editors that a path may stand for an entry, and one entry for the list."""

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        forms = [{"type": "string"}, handler(schema)["items"]]
        return {"anyOf": [*forms, {"type": ["array", "null"], "items": {"anyOf": forms}}]}


RosterFiles = Annotated[list[RosterFile], BeforeValidator(_as_files), _ShortForms()]
