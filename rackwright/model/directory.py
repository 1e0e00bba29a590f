"""The `ldap:` section."""

from typing import Annotated, Self

from pydantic import model_validator

from rackwright.common.errors import BadValueError
from rackwright.model.cluster import Cluster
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

# The `site` line also refuses the name USER@locks, which would evade the list of groups.
_PAM_LINES = """# SSSD says whether the directory lets a user in. Local accounts never wait for it.
account [success=2 default=ignore] pam_localuser.so
account requisite pam_sss.so domains=site
account requisite pam_sss.so domains=locks
"""

# The name of the probe that succeeds once SSSD has the domain `locks`, and with it the filters.
LOCKS_PROBE = "ldap: locks"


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
    locks_by: Annotated[str, one_of("kind of lock", ("shadow", "389ds", "ad"))] = "shadow"
    """What ends an account: shadowExpire, nsAccountLock (FreeIPA too), or AD's attributes."""
    password_policy: Line | None = None
    """The DN of OpenLDAP's password policy. With it, pwdAccountLockedTime locks an account."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        missing = [key for key in ("servers", "base", "groups") if not getattr(self, key)]
        if self.model_fields_set and missing:
            raise BadValueError(f"LDAP needs {' and '.join(missing)}", f"add {missing[0]}:")
        return self


def pam_lines(cluster: Cluster) -> str:
    """For the top of /etc/pam.d/sshd. They keep a locked account out, even if it has a key."""
    return _PAM_LINES if cluster.section(Ldap).servers else ""
