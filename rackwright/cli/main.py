"""Runs one command, and turns its errors into a message and an exit status."""

import importlib
import os
import sys
from collections.abc import Sequence

from rackwright.cli import parser
from rackwright.cli.output import findings_as_json, plural, print_json
from rackwright.errors import RackwrightError
from rackwright.inventory.findings import InventoryError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser.build().parse_args(argv)
    module, function = arguments.function.split(".")
    if module in ("remote", "jobs", "watch", "servicing", "backups"):
        # Before anything opens a socket, or hosts would wait for each other.
        from gevent import monkey

        monkey.patch_all()
    try:
        return int(
            getattr(importlib.import_module(f"rackwright.cli.{module}"), function)(arguments)
        )
    except InventoryError as error:
        if arguments.json:
            print_json({"ok": False, "problems": findings_as_json(error.file, error.findings)})
        else:
            print(f"{error}\n{plural(len(error.findings), 'mistake')}", file=sys.stderr)
    except RackwrightError as error:
        _report(error, arguments.json)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _report(RackwrightError(cause, "check the path and its permissions"), arguments.json)
    except KeyboardInterrupt:
        print("\ninterrupted; the same command picks up from here", file=sys.stderr)
        return 130
    return 1


def _report(error: RackwrightError, as_json: bool) -> None:
    if as_json:
        print_json({"ok": False, "error": {"cause": error.cause, "fix": error.fix}})
    else:
        print(f"error: {error}", file=sys.stderr)
