"""`rackwright import`: writes an inventory from an existing cluster's slurm.conf."""

import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

from rackwright.adoption import convert as conversion
from rackwright.adoption.ledger import MODELLED, PASSED, REPORTED
from rackwright.cli.output import findings_as_json, plural, print_json


def convert(arguments: Namespace) -> int:
    file: Path = arguments.slurm_conf
    imported = conversion.convert(file, arguments.gres, arguments.os, arguments.passwd)
    if arguments.json:
        settings = sorted(imported.fates, key=lambda setting: (setting.file, setting.line))
        print_json(
            {
                "ok": imported.ok,
                "inventory": imported.text,
                "settings": [
                    {"file": str(s.file), "line": s.line, "key": s.key, "fate": imported.fates[s]}
                    for s in settings
                ],
                "notes": findings_as_json(file, imported.notes),
                "problems": findings_as_json(file, imported.problems),
            }
        )
        return 0 if imported.ok else 1
    for problem in imported.problems:
        print(problem.describe(file), file=sys.stderr)
    if not imported.ok:
        print(
            "nothing is printed, because `rackwright check` would refuse it: mend a copy of "
            "Slurm's files, or take the draft from --json",
            file=sys.stderr,
        )
        return 1
    print(imported.text, end="", flush=True)
    counts = Counter(imported.fates.values())
    fates = ", ".join(f"{counts[fate]} {fate}" for fate in (MODELLED, PASSED, REPORTED))
    print(f"{plural(counts.total(), 'setting')}: {fates}", file=sys.stderr)
    print(
        f"read the {plural(len(imported.notes), 'note')} at the inventory's end; "
        f"the first {imported.decision_count} need a decision",
        file=sys.stderr,
    )
    return 0
