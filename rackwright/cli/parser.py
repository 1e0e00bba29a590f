"""Commands and flags. A command names its function as "module.function" within this package."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rackwright.cli import completion
from rackwright.common import hostlist
from rackwright.common.errors import BadValueError

EXAMPLES = Path(__file__).parents[1] / "inventories"


def example_names() -> list[str]:
    return sorted(path.parent.name for path in EXAMPLES.glob("*/cluster.yaml"))


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = build()
    # The shell sets this when Tab is pressed. No other start pays for the import.
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser, always_complete_options=False)
    if "--" in argv and argv[0] == "exec":
        # argparse would drop a second "--", and take words after the first for INV or HOSTLIST.
        ours, theirs = argv[: argv.index("--")], list(argv[argv.index("--") + 1 :])
        arguments = parser.parse_args([*ours, "COMMAND"])
        if len(arguments.command) > 1 or not theirs:
            parser.error("write it like: rackwright exec INV HOSTLIST -- COMMAND")
        arguments.command = theirs
        return arguments
    arguments, left = parser.parse_known_args(argv)
    # Before Python 3.12, argparse gives up on optional words at the first flag.
    for name in ("hosts", "unit") if arguments.name_of_command == "logs" else ():
        if left and not left[0].startswith("-") and getattr(arguments, name) is None:
            setattr(arguments, name, left.pop(0))
    if left:
        parser.error(f"unrecognized arguments: {' '.join(left)}")
    return arguments


def build() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rackwright", description="Makes a GPU cluster match one YAML file, and proves it."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND", dest="name_of_command", required=True)

    demo = _add(commands, "demo", "demo.demo", "boot a lab, deploy, verify and run a GPU job")
    demo.add_argument("--keep", action="store_true", help="add the portal, and leave the lab up")

    init = _add(commands, "init", "offline.init", "write a commented inventory")
    init.add_argument("directory", metavar="DIR", type=Path)
    init.add_argument("--example", choices=example_names())
    _add(commands, "schema", "offline.schema", "print the inventory's JSON Schema")

    check = _add(commands, "check", "offline.check", "report every mistake, offline")
    _inventory_argument(check)
    _json_option(check)
    render = _add(commands, "render", "offline.render", "write each host's files, offline")
    _inventory_argument(render)
    render.add_argument("--out", metavar="DIR", type=Path, required=True)
    _limit_option(render)
    _json_option(render)
    explain = _add(
        commands, "explain", "explain.explain", "say why something is on a node, offline"
    )
    _inventory_argument(explain)
    _offer(completion.hosts, explain.add_argument("host", metavar="HOST"))
    explain.add_argument("subject", metavar="PATH", help="a path, a systemd unit or a TCP port")
    _json_option(explain)

    plan = _add_remote(commands, "plan", "show diffs and restarts; change nothing")
    plan.add_argument("--check", action="store_true", help="exit 3 if anything would change")
    plan.add_argument("--diff", action="store_true", help="also show the text of new files")
    deploy = _add_remote(commands, "deploy", "make the machines match the inventory")
    _yes_option(deploy)
    deploy.add_argument("--reboot", action="store_true", help="drain and reboot nodes that need it")
    deploy.add_argument(
        "--no-lock", action="store_true", help="go on without the deploy lock if the head is down"
    )
    for narrowed in (plan, deploy):
        only = narrowed.add_argument(
            "--only",
            metavar="ROLE",
            action="extend",
            type=_comma_separated,
            help="only these roles",
        )
        _offer(completion.roles, only)
        narrowed.add_argument(
            "--lock-users", metavar="N", type=_positive, default=0, help="allow a mass removal"
        )
    verify = _add_remote(commands, "verify", "check a live cluster")
    verify.add_argument("--junit", metavar="FILE", type=Path, help="also write JUnit XML")
    verify.add_argument("--burn-in", action="store_true", help="also run acceptance jobs")

    extend = _add(commands, "extend", "jobs.extend", "give one running job more time")
    _inventory_argument(extend)
    extend.add_argument("job", metavar="JOB", type=_job_id)
    extend.add_argument("time", metavar="TIME", help="how much more, such as 12h or 3d")
    _json_option(extend)
    _connection_options(extend)

    _add_watch_commands(commands)
    _add_history_command(commands)
    _add_shell_commands(commands)
    _add_bmc_commands(commands)
    _add_servicing_commands(commands)
    _add_recovery_commands(commands)
    _add_discover_command(commands)
    _add_import_command(commands)
    _add_secrets_commands(commands)
    _add_lab_commands(commands)
    script = _add(commands, "completion", "completion.script", "print a shell's tab completion")
    script.add_argument("shell", choices=("bash", "zsh", "fish"))
    return parser


def _add_watch_commands(commands: Any) -> None:
    status = _add(commands, "status", "watch.status", "show nodes, GPUs, the queue and problems")
    _json_option(status)
    usage = _add(commands, "usage", "watch.usage", "sum GPU-hours by user, group and GPU type")
    when = "how long ago, such as 14d, or a date and time in the head's zone"
    usage.add_argument("--since", metavar="TIME", help=f"{when}; 14d by default")
    usage.add_argument("--until", metavar="TIME", help="the same; now by default")
    usage.add_argument(
        "--month", nargs="?", const="this", help="one month: 2026-03, last, or by default this one"
    )
    usage.add_argument("--group", metavar="NAME", help="only the jobs charged to this group")
    usage.add_argument("--user", metavar="NAME", help="only this user's jobs")
    form = usage.add_mutually_exclusive_group()
    _json_option(form)
    for name, summary in (("csv", "print CSV"), ("html", "print one web page, with charts")):
        form.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=summary
        )
    usage.set_defaults(format="table")
    for parser in (status, usage):
        _inventory_argument(parser, nargs="?", default=".")
        _connection_options(parser)


def _add_history_command(commands: Any) -> None:
    history = _add_live(commands, "history", "history.history", "list who deployed what, and when")
    history.add_argument(
        "--last",
        metavar="N",
        type=_up_to_a_million,
        default=20,
        help="how many to list; 20 by default",
    )
    one = history.add_mutually_exclusive_group()
    one.add_argument("--show", metavar="N", type=_up_to_a_million, help="show deploy N as a diff")
    one.add_argument("--repair", metavar="N", type=_up_to_a_million, help="show repair N's steps")
    what = "write the inventory of deploy N or of the last, or the bundle of repair N"
    history.add_argument("--out", metavar="DIR", type=Path, help=what)


def _add_shell_commands(commands: Any) -> None:
    run = _add(commands, "exec", "shells.run", "run a command as root, and group equal output")
    ssh = _add(commands, "ssh", "shells.ssh", "open a root shell on a node")
    logs = _add(commands, "logs", "shells.logs", "show journals and Slurm's logs, merged by time")
    for parser in (run, ssh, logs):
        _inventory_argument(parser)
        _connection_options(parser)
    for parser, nargs in ((run, None), (logs, "?")):
        summary = "the nodes: a hostlist, a node role such as compute, or all"
        hosts = parser.add_argument(
            "hosts", metavar="HOSTLIST", nargs=nargs, type=_hostlist, help=summary
        )
        _offer(completion.hosts_and_node_roles, hosts)

    summary = "after --; one word is a shell line, and several pass as they are"
    run.add_argument("command", metavar="COMMAND", nargs="+", help=summary)
    run.add_argument(
        "--timeout", metavar="SECONDS", type=_up_to_a_million, default=60, help="60 by default"
    )
    _json_option(run)

    _offer(completion.hosts, ssh.add_argument("host", metavar="HOST", type=_hostlist))
    ssh.add_argument("--no-sudo", action="store_true", help="stay the account that logs in")

    logs.add_argument("unit", metavar="UNIT", nargs="?", help="only this systemd unit, or kernel")
    when = "how long ago, or a date and time in the nodes' zone; 1h by default"
    logs.add_argument("--since", metavar="TIME", help=when)
    logs.add_argument("--job", type=_job_id, help="what the head and this job's nodes say about it")
    logs.add_argument(
        "--lines",
        metavar="N",
        type=_up_to_a_million,
        default=1000,
        help="the last N; 1000 by default",
    )
    form = logs.add_mutually_exclusive_group()
    form.add_argument("-f", "--follow", action="store_true", help="go on printing new lines")
    _json_option(form)


def _add_bmc_commands(commands: Any) -> None:
    power = _add(commands, "power", "power.power", "read or switch nodes' power, by their BMCs")
    console = _add(commands, "console", "power.console", "open a node's serial console, by its BMC")
    for parser in (power, console):
        _inventory_argument(parser)
        _connection_options(parser)
    _offer(completion.hosts, console.add_argument("host", metavar="HOST", type=_hostlist))
    hosts = power.add_argument("hosts", metavar="HOSTLIST", type=_hostlist)
    _offer(completion.hosts_and_node_roles, hosts)
    power.add_argument("action", choices=("status", "on", "off", "cycle"))
    power.add_argument(
        "--force", action="store_true", help="even under jobs, and even the head or a file server"
    )
    power.add_argument(
        "--new-certificate", action="store_true", help="pin the certificate that a BMC shows now"
    )
    _json_option(power)


def _add_servicing_commands(commands: Any) -> None:
    drain = _add(commands, "drain", "servicing.drain", "let no new job start on these nodes")
    drain.add_argument("--reason", default="by an admin", help="what `sinfo -R` shows")
    drain.add_argument("--wait", action="store_true", help="return when their jobs have finished")
    resume = _add(commands, "resume", "servicing.resume", "put drained nodes back in service")
    for parser in (drain, resume):
        _inventory_argument(parser)
        _json_option(parser)
        _connection_options(parser)
        _offer(completion.hosts, parser.add_argument("hosts", metavar="HOSTLIST", type=_hostlist))

    summary = "drain, upgrade, reboot, verify and resume nodes, a few at a time"
    upgrade = _add_live(commands, "upgrade", "servicing.upgrade", summary)
    for kind, what in (("kernel", "the kernel"), ("driver", "NVIDIA's driver"), ("slurm", "Slurm")):
        upgrade.add_argument(f"--{kind}", action="store_true", help=f"upgrade {what}")
    upgrade.add_argument("--batch", metavar="N", type=_positive, default=1, help="nodes at a time")
    upgrade.add_argument("--afresh", action="store_true", help="forget an unfinished upgrade")

    group = commands.add_parser("maintenance", help="a window for security updates")
    actions = group.add_subparsers(metavar="ACTION", required=True)
    book = _add_live(actions, "book", "servicing.book", "reserve nodes, tell users, silence alerts")
    when = "now; how soon, such as 7d; or a date and time in the head's zone"
    book.add_argument("--start", metavar="TIME", required=True, help=when)
    book.add_argument("--duration", metavar="TIME", default="4h", help="4h by default")
    book.add_argument("--reason", default="security updates", help="what users are told")
    run = _add_live(
        actions, "run", "servicing.run", "wait for the window, update, verify and reopen"
    )
    run.add_argument("--reboot", action="store_true", help="also reboot every node in the window")
    _add_live(actions, "cancel", "servicing.cancel", "give the window up")
    for parser in (upgrade, book):
        _limit_option(parser)
    for parser in (upgrade, run):
        _yes_option(parser)


def _add_recovery_commands(commands: Any) -> None:
    backup = _add_live(
        commands, "backup", "backups.backup", "save secrets, the queue and accounting"
    )
    backup.add_argument("--out", metavar="FILE", type=Path, help="to here, and not to backup.to")
    restore = _add_live(commands, "restore", "backups.restore", "rebuild the head from a backup")
    restore.add_argument(
        "--from", dest="file", metavar="FILE", type=Path, help="the newest in backup.to by default"
    )
    restore.add_argument("--replace", action="store_true", help="even what the head still has")
    restore.add_argument("--end-jobs", action="store_true", help="even if later jobs would end")
    rotate = _add_live(commands, "rotate-munge-key", "backups.rotate", "give every node a new key")
    rotate.add_argument("--under-jobs", action="store_true", help="even while jobs run")
    for parser in (restore, rotate):
        _yes_option(parser)


def _add_discover_command(commands: Any) -> None:
    parser = _add(commands, "discover", "discover.discover", "print the nodes: section for hosts")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("hosts", metavar="HOSTLIST", nargs="?", type=_hostlist)
    source.add_argument(
        "--from", dest="saved", metavar="FILE", type=Path, help="read saved nvidia-smi output"
    )
    parser.add_argument("--inventory", metavar="INV", help="reach the hosts as this one does")
    _json_option(parser)
    _login_options(parser)


def _add_import_command(commands: Any) -> None:
    parser = _add(commands, "import", "adopt.convert", "print the inventory of a Slurm cluster")
    parser.add_argument("slurm_conf", metavar="slurm.conf", type=Path)
    parser.add_argument("--gres", metavar="gres.conf", type=Path)
    parser.add_argument(
        "--os", default="debian-13", help="what the nodes run; debian-13 by default"
    )
    parser.add_argument("--passwd", metavar="FILE", type=Path, help="take the slurm uid from here")
    _json_option(parser)


def _add_secrets_commands(commands: Any) -> None:
    group = commands.add_parser("secrets", help="keep secrets, encrypted, beside the inventory")
    actions = group.add_subparsers(metavar="ACTION", required=True)
    store = _add(actions, "set", "secrets.store", "take a secret from a prompt or standard input")
    store.add_argument("name", metavar="NAME")
    store.add_argument("--replace", action="store_true", help="replace one that rackwright made")
    names = _add(actions, "list", "secrets.names", "name the stored secrets and the key file")
    _json_option(names)
    for action in (store, names):
        _inventory_argument(action, nargs="?", default=".")


def _add_lab_commands(commands: Any) -> None:
    group = commands.add_parser("lab", help="a virtual cluster for any inventory, scaled down")
    actions = group.add_subparsers(metavar="ACTION", required=True)
    prepare = _add(actions, "prepare", "lab.prepare", "install QEMU and the rest; build the image")
    up = _add(actions, "up", "lab.up", "boot the guests; `deploy INV --lab` then deploys to them")
    for action in (prepare, up):
        _inventory_argument(action, nargs="?", default=str(EXAMPLES / "lab"))
    up.add_argument("--per-group", metavar="N", type=_positive, help="guests for each node group")
    up.add_argument("--bare", metavar="HOSTLIST", type=_hostlist, help="boot these as stock Debian")
    up.add_argument(
        "--deployed",
        action="store_true",
        help="deploy too, or return to a cached snapshot of that; replaces the running lab",
    )
    snapshot = _add(actions, "snapshot", "lab.snapshot", "save the running lab, memory and all")
    snapshot.add_argument("name", metavar="NAME", nargs="?", type=_plain_name, default="saved")
    revert = _add(actions, "revert", "lab.revert", "return to a snapshot; by default, the latest")
    revert.add_argument("name", metavar="NAME", nargs="?", type=_plain_name)
    _add(actions, "down", "lab.down", "end the guests and remove their files; snapshots stay")
    _json_option(_add(actions, "status", "lab.status", "list the guests"))
    ssh = _add(actions, "ssh", "lab.ssh", "open a root shell in a guest, or run a command there")
    ssh.add_argument("--user", help="act as this user, not as root")
    ssh.add_argument("node", metavar="NODE")
    ssh.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER)
    power = _add(actions, "power", "lab.power", "cut a guest's power, or bring it back")
    power.add_argument("state", choices=("off", "on"))
    power.add_argument("node", metavar="NODE")
    cable = _add(actions, "cable", "lab.cable", "cut a guest's network cable, or plug it in")
    cable.add_argument("state", choices=("cut", "plug"))
    cable.add_argument("node", metavar="NODE")
    freeze = _add(actions, "freeze", "lab.freeze", "make a guest hang, with its power on")
    freeze.add_argument("node", metavar="NODE")
    reinstall = _add(actions, "reinstall", "lab.reinstall", "give a guest a fresh system disk")
    reinstall.add_argument("node", metavar="NODE")
    ceph = _add(actions, "ceph", "lab.run_ceph", "stop, start or query the lab's Ceph")
    ceph.add_argument("arguments", metavar="stop | start | ARGUMENT", nargs=argparse.REMAINDER)
    vagrant = _add(actions, "vagrant", "lab.vagrant", "describe the guests for the Vagrantfile")
    _inventory_argument(vagrant)
    vagrant.add_argument("--out", metavar="DIR", type=Path, required=True)


def _plain_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise argparse.ArgumentTypeError("use up to 64 letters, digits, dots and dashes")
    return text


def _add(commands: Any, name: str, function: str, summary: str) -> argparse.ArgumentParser:
    """Adds a command, which runs ``function``."""
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(function=function, json=False)
    return parser


def _add_remote(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    """Adds a command of remote.py. It needs an inventory, and takes --limit."""
    parser = _add(commands, name, f"remote.{name}", summary)
    _inventory_argument(parser)
    _limit_option(parser)
    _json_option(parser)
    _connection_options(parser)
    return parser


def _add_live(commands: Any, name: str, function: str, summary: str) -> argparse.ArgumentParser:
    """Adds a command for a live cluster, whose inventory is the current folder by default."""
    parser = _add(commands, name, function, summary)
    _inventory_argument(parser, nargs="?", default=".")
    _json_option(parser)
    _connection_options(parser)
    return parser


def _yes_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def _connection_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lab", action="store_true", help="aim at the running lab instead")
    _login_options(parser)


def _login_options(parser: argparse.ArgumentParser) -> None:
    login = parser.add_argument_group("logging in")
    login.add_argument("--ssh-user", metavar="USER", help="the account, in place of ssh.user")
    login.add_argument("--ssh-key", metavar="FILE", type=Path, help="its key, in place of ssh.key")
    login.add_argument("--ask-password", action="store_true", help="prompt for the SSH password")
    login.add_argument("--ask-sudo-password", action="store_true", help="prompt for sudo's")


def _inventory_argument(parser: argparse.ArgumentParser, **options: Any) -> None:
    summary = "a YAML file, or the folder that holds cluster.yaml"
    parser.add_argument("inventory", metavar="INV", help=summary, **options)


def _limit_option(parser: argparse.ArgumentParser) -> None:
    limit = parser.add_argument(
        "--limit", metavar="HOSTLIST", type=_hostlist, help="only these nodes"
    )
    _offer(completion.hosts, limit)


def _offer(completer: Callable[..., list[str]], argument: argparse.Action) -> None:
    """Tells argcomplete what to offer for an argument."""
    vars(argument)["completer"] = completer


def _json_option(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _hostlist(text: str) -> str:
    try:
        hostlist.count(text)
    except BadValueError as error:
        raise argparse.ArgumentTypeError(f"{error.cause}; {error.fix}") from None
    return text


def _job_id(text: str) -> str:
    if not re.fullmatch(r"[0-9]+([_+][0-9]+)?", text):
        raise argparse.ArgumentTypeError("give one job's id, as squeue shows it")
    return text


def _comma_separated(text: str) -> list[str]:
    return text.split(",")


def _up_to_a_million(text: str) -> int:
    if _positive(text) > 1_000_000:
        raise argparse.ArgumentTypeError("give a number up to 1000000")
    return int(text)


def _positive(text: str) -> int:
    if not text.isascii() or not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1 up")
    return int(text)


class _Version(argparse.Action):
    """--version. It looks the version up only when asked, which keeps the start quick."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"rackwright {version('rackwright')}")
        parser.exit()
