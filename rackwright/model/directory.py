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
    """An LDAP directory from which the nodes take more users. It needs servers, base and groups."""

    servers: Many[Server] = []
    """The URLs of the LDAP servers, such as [ldaps://ldap.example.org]. A server with ldap:// is
    used with StartTLS.
    """
    base: Line = ""
    """The DN under which users and groups are searched for, such as dc=example,dc=org."""
    groups: Many[AccountName] = []
    """The LDAP groups whose members may log in, such as [hpc]. The members get homes and Slurm
    accounts.
    """
    ca_file: Line | None = None
    """A file with the certificate of the authority that signed the LDAP servers' certificates. By
    default the nodes use those that their system trusts.
    """
    bind_dn: Line | None = None
    """The DN with which the nodes log in to search the directory. Its password is the secret
    ldap_password. Without it, searches are anonymous.
    """
    members_by: Annotated[str, one_of("kind of member list", ("name", "dn"))] = "name"
    """How the directory lists a group's members: `name` for memberUid (RFC 2307), or `dn` for
    member (RFC 2307bis). The default is `name`.
    """
    locks_by: Annotated[str, one_of("kind of lock", ("shadow", "389ds", "ad"))] = "shadow"
    """How the directory marks a locked account: `shadow` for shadowExpire, `389ds` for
    nsAccountLock (FreeIPA too), or `ad` for Active Directory. The default is `shadow`.
    """
    password_policy: Line | None = None
    """The DN of OpenLDAP's password policy. If it is given, pwdAccountLockedTime also locks an
    account.
    """

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        missing = [key for key in ("servers", "base", "groups") if not getattr(self, key)]
        if self.model_fields_set and missing:
            raise BadValueError(f"LDAP needs {' and '.join(missing)}", f"add {missing[0]}:")
        return self


def pam_lines(cluster: Cluster) -> str:
    """The lines for the top of /etc/pam.d/sshd that keep a locked account out, key or not."""
    return _PAM_LINES if cluster.section(Ldap).servers else ""
