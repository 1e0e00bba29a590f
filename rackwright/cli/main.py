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

# The modules whose commands log in to nodes.
_CONNECTING = ("remote", "jobs", "watch", "servicing", "backups", "history", "shells", "power")


def main(argv: Sequence[str] | None = None) -> int:
    _collect_garbage_less_often()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names and file contents may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse(sys.argv[1:] if argv is None else argv)
    module, function = arguments.function.split(".")
    if module in _CONNECTING:
        _prepare_for_ssh()
    try:
        # Only the module of this command is imported, which keeps the start quick.
        command = getattr(importlib.import_module(f"rackwright.cli.{module}"), function)
        return int(command(arguments))
    except InventoryError as error:
        if arguments.json:
            print_json({"ok": False, "problems": findings_as_json(error.file, error.findings)})
        else:
            print(f"{error}\n{plural(len(error.findings), 'mistake')}", file=sys.stderr)
    except RackwrightError as error:
        _report(error, arguments.json)
    except BrokenPipeError:
        # The reader, such as `head`, has gone. This keeps Python's last flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _report(RackwrightError(cause, "check the path and its permissions"), arguments.json)
    except KeyboardInterrupt:
        print("\ninterrupted; the same command picks up from here", file=sys.stderr)
        return 130
    return 1


def _prepare_for_ssh() -> None:
    from gevent import events, monkey

    # gevent would search every installed package for plugins, some twenty times. We use none.
    events.notify_and_call_entry_points = events.notify
    # gevent has to patch the sockets before any is opened, or hosts would be served in turn.
    monkey.patch_all()
    # invoke is slow to import, and paramiko needs it only for `Match exec` in an SSH config.
    sys.modules.setdefault("invoke", _LazyModule("invoke"))


class _LazyModule(ModuleType):
    """Stands for a module, and imports it at its first use."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # `inspect` asks every module for its __file__
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def _collect_garbage_less_often() -> None:
    """Saves time: start-up makes many objects but little garbage, and the exit frees all."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _report(error: RackwrightError, as_json: bool) -> None:
    if as_json:
        print_json({"ok": False, "error": {"cause": error.cause, "fix": error.fix}})
    else:
        print(f"error: {error}", file=sys.stderr)
