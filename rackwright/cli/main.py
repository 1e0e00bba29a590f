"""Runs one command, and turns its errors into a message and an exit status."""

import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from rackwright.cli import parser
from rackwright.cli.output import findings_as_json, plural, print_json
from rackwright.common.errors import RackwrightError
from rackwright.inventory.findings import InventoryError


def main(argv: Sequence[str] | None = None) -> int:
    _collect_less()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names and file contents may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.build().parse_args(argv)
    module, function = arguments.function.split(".")
    if module in ("remote", "jobs", "watch", "servicing", "backups"):
        # Before anything opens a socket, or hosts would wait for each other.
        from gevent import monkey

        monkey.patch_all()
        # paramiko imports it, slowly, and needs it only for `Match exec` in an SSH configuration.
        sys.modules.setdefault("invoke", _Deferred("invoke"))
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


class _Deferred(ModuleType):
    """Stands for a module, and imports it at its first use."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # `inspect` asks every module for its __file__
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def _collect_less() -> None:
    """Start-up makes many objects and little garbage, and the exit frees them all anyway."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _report(error: RackwrightError, as_json: bool) -> None:
    if as_json:
        print_json({"ok": False, "error": {"cause": error.cause, "fix": error.fix}})
    else:
        print(f"error: {error}", file=sys.stderr)
