"""For roles: settings of sshd."""

from rackwright.model import Node
from rackwright.model.people import KEYS
from rackwright.rolekit.resources import File, Phase
from rackwright.rolekit.templates import HEADER

KEY_FILES = (f"{KEYS}/%u", ".ssh/authorized_keys", ".ssh/authorized_keys2")
LDAP_KEYS = "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys\n"
LDAP_KEYS += "AuthorizedKeysCommandUser nobody\n"
VALIDATE = ("sh", "-c", 'mkdir -p /run/sshd && sshd -t -f "$0"')


def sshd_settings(node: Node, name: str, text: str) -> File:
    """A drop-in that sshd checks first, and that is undone if it locks the admin out."""
    return File(
        f"/etc/ssh/sshd_config.d/{name}.conf",
        HEADER + text,
        reloads=(node.system.services["sshd"],),
        validate=VALIDATE,
        phase=Phase.ACCESS,
    )
