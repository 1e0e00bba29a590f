"""The `ldap:` section."""

from typing import Annotated, Self

from pydantic import model_validator

from rackwright.errors import BadValueError
from rackwright.model.people import AccountName
from rackwright.model.values import Line, Many, Section, matching, one_of

Server = Annotated[
    str,
    matching(
        r"ldaps?://[A-Za-z0-9.-]+(:[0-9]{1,5})?",
        "an LDAP server",
        "write it like ldaps://ldap.example.org",
    ),
]


class Ldap(Section):
    servers: Many[Server] = []
    """ldap:// is used with StartTLS."""
    base: Line = ""
    groups: Many[AccountName] = []
    """Their members may log in, and get homes and Slurm accounts."""
    ca_file: Line | None = None
    """The certificate that signed the servers'. Defaults to what the system trusts."""
    bind_dn: Line | None = None
    """Its password is the secret ldap_password. Without it, searches are anonymous."""
    members_by: Annotated[str, one_of("kind of member list", ("name", "dn"))] = "name"
    """`name` for memberUid (RFC 2307), `dn` for member (RFC 2307bis)."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        missing = [key for key in ("servers", "base", "groups") if not getattr(self, key)]
        if self.model_fields_set and missing:
            raise BadValueError(f"LDAP needs {' and '.join(missing)}", f"add {missing[0]}:")
        return self
