"""Values in slurm.conf that an older Slurm took, and that stop a later one."""

from rackwright.model.data import read_table

TABLE: dict[str, dict[str, dict[str, str]]] = read_table(__file__, "dead_values.yaml")
_BY_LOWER_CASE = {
    (key.lower(), item.lower()): row for key, items in TABLE.items() for item, row in items.items()
}


def rejected(key: str, value: str, release: str) -> dict[str, str]:
    """The items of a value that this release rejects, each with its successor or with ""."""
    return {
        item: row.get("now", "")
        for item in value.split(",")
        if (row := _BY_LOWER_CASE.get((key.lower(), item.lower()))) and release >= row["from"]
    }


def mistake(key: str, value: str, release: str) -> tuple[str, str] | None:
    """The cause and the fix, if this release rejects a part of the value."""
    for item, successor in rejected(key, value, release).items():
        fix = f"write {successor} in its place" if successor else f"delete {item}"
        return f"{item} in {key} would stop this cluster's Slurm {release}", fix
    return None
