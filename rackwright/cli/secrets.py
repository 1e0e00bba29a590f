"""`rackwright secrets`: stores a secret in the inventory's vault, and lists those that it has."""

import codecs
import getpass
import re
import sys
from argparse import Namespace

from rackwright.blueprints import blueprint
from rackwright.cli.output import print_json
from rackwright.common.errors import RackwrightError, quoted, suggest
from rackwright.engine.vault import Vault
from rackwright.inventory.load import load

# Most secrets are put into a line of some file, and must not break it. Each shape is a pattern
# for the value, and the words that follow "NAME must" in the error.
_ONE_LINE = (rb"[^\r\n\0]+", "be one line")
_URL = (rb"https?://[\w.-]+(:[0-9]+)?([/?][!-~]*)?", "be one http or https URL")
_PASSWORD = (rb"[!-~]{12,72}", "have 12 to 72 ASCII characters, and no space")
_SHAPES = {
    **dict.fromkeys(("discord_webhook", "slack_webhook", "heartbeat_url"), _URL),
    **dict.fromkeys(("monitoring_password", "exporter_password", "grafana_password"), _PASSWORD),
    "matrix_token": (rb"[!-~]+", "be one word"),
    "ssh_password": _ONE_LINE,
    "sudo_password": _ONE_LINE,
    # ipmitool ends a password at a tab.
    "bmc_password": (rb"[ -~]+", "have only ASCII letters, digits, signs and spaces"),
    "database_password": (rb"[\w.+-]{12,}", "have 12 or more letters, digits and _ . + -"),
    # enroot hands a password that starts with $ to the shell.
    "registry_password_": (rb"[^\s$]\S*", "have no space, and not start with $"),
    "munge_key": (rb"(?s).{32,1024}", "have 32 to 1024 bytes"),
}


def store(arguments: Namespace) -> int:
    """Reads a secret from the terminal or from standard input, checks it, and stores it."""
    cluster, name = load(arguments.inventory), arguments.name
    vault = Vault(cluster)
    nodes = blueprint.distinct_nodes(cluster)
    used = {
        secret.name: secret for node in nodes for secret in blueprint.build(cluster, node).secrets()
    }
    known = {*used, "ssh_password", "sudo_password"}
    if name not in known:
        raise RackwrightError(
            f"this inventory has no use for a secret {quoted(name)}",
            suggest(name, sorted(known)),
        )
    if name in vault.names and name in used and used[name].generated and not arguments.replace:
        raise RackwrightError(
            f"{name} exists, and the next deploy would change it on the nodes", "add --replace"
        )
    value = getpass.getpass(f"{name}: ").encode() if sys.stdin.isatty() else sys.stdin.buffer.read()
    # Drop what an editor adds around a text. The munge key is binary, so it stays as it is.
    if name != "munge_key":
        value = value.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").removesuffix(b"\r")
    kind = "registry_password_" if name.startswith("registry_password_") else name
    pattern, rule = _SHAPES.get(kind, (rb"(?s).+", "not be empty"))
    if not re.fullmatch(pattern, value):
        raise RackwrightError(f"{name} must {rule}", "give another value")
    vault.set(name, value)
    print(f"stored {name} in {vault.file}; its key is {vault.key_file}")
    return 0


def names(arguments: Namespace) -> int:
    vault = Vault(load(arguments.inventory))
    key_file = str(vault.key_file) if vault.id else None
    if arguments.json:
        print_json({"ok": True, "secrets": vault.names, "key_file": key_file})
    else:
        print("\n".join([*vault.names, f"key: {key_file}"]) if key_file else "no secrets yet")
    return 0
