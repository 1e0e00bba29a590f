"""What `--only` may not leave out. A role cannot tell which others are being deployed."""

from rackwright.engine.session import Session
from rackwright.model.access import needs_a_job
from rackwright.model.directory import LOCKS_PROBE, Ldap
from rackwright.observed import Blocker

_NO_DOMAIN = Blocker(
    "sshd would ask SSSD's domain `locks`, which was not found here, and refuse every LDAP user",
    "deploy the role ldap too: --only logins,ldap",
)


def block_what_is_unsafe(session: Session) -> None:
    only, cluster = session.only or frozenset(), session.cluster
    if "logins" not in only or "ldap" in only or not cluster.section(Ldap).servers:
        return
    for run in session.runs.values():
        is_unproved = run.observed and not isinstance(run.observed.reading(LOCKS_PROBE), str)
        if is_unproved and needs_a_job(cluster, run.node):
            run.blockers.append(_NO_DOMAIN)
