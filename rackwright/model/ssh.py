"""The `ssh:` and `secrets:` sections: how rackwright reaches the nodes."""

from typing import Annotated

from rackwright.model.values import Count, Line, Section, matching, one_of

LoginName = Annotated[
    str, matching(r"[A-Za-z0-9_][\w.@-]{0,63}", "a login name", "name the account to log in as")
]


class SshSection(Section):
    """How rackwright logs in to the nodes."""

    user: LoginName | None = None
    """The account that rackwright logs in as: root, or one that may use sudo. The default is what
    your SSH configuration says.
    """
    port: Count | None = None
    """The port of sshd on the nodes. The default is what your SSH configuration says, or else 22.
    """
    key: Line | None = None
    """The file with the private key to log in with. The default is your SSH agent and the keys in
    ~/.ssh.
    """
    config: Line | None = None
    """The ssh_config file that rackwright follows. The default is ~/.ssh/config."""
    timeout: Count | None = None
    """How many seconds a node may take to answer. The default is SSH's ConnectTimeout, or else 10.
    Each reading on a node may take as long, and at least 30 seconds.
    """
    host_keys: Annotated[str, one_of("host key policy", ("enrol", "strict"))] = "enrol"
    """What happens with a node whose host key is not yet in known_hosts beside the inventory:
    `enrol` records the key, and `strict` refuses the node. The default is `enrol`.
    """


class SecretsSection(Section):
    """Where the key to the cluster's secrets is kept."""

    key_file: Line | None = None
    """The file with the key that decrypts secrets.json. The default is a file in
    ~/.config/rackwright/keys.
    """
