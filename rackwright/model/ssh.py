"""The `ssh:` and `secrets:` sections: how rackwright reaches the nodes."""

from typing import Annotated

from rackwright.model.values import Count, Line, Section, matching, one_of

LoginName = Annotated[
    str, matching(r"[A-Za-z0-9_][\w.@-]{0,63}", "a login name", "name the account to log in as")
]


class SshSection(Section):
    user: LoginName | None = None
    """root, or an account that may use sudo. Defaults to what your SSH configuration says."""
    port: Count | None = None
    key: Line | None = None
    """A private key file. Defaults to your SSH agent and the keys in ~/.ssh."""
    config: Line | None = None
    """An ssh_config file. Defaults to ~/.ssh/config."""
    timeout: Count | None = None
    """Seconds that a node may take to answer. Defaults to SSH's ConnectTimeout, or else 10.

    Each reading on a node may take as long, and always 30 seconds.
    """
    host_keys: Annotated[str, one_of("host key policy", ("enrol", "strict"))] = "enrol"
    """`strict` refuses a node that is not yet in known_hosts beside the inventory."""


class SecretsSection(Section):
    key_file: Line | None = None
    """The key that opens secrets.json. Defaults to a file in ~/.config/rackwright/keys."""
