"""Finds the deployed changes that a checkout lacks, and that a deploy from it would revert.

Replacing a line that the checkout has once had is an ordinary edit. So only the deploys that it has
never seen count, and of their changes only those that still stand.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rackwright.history.deploys import Contents, Deploy


@dataclass(frozen=True)
class Revert:
    deploy: Deploy
    # A file's name with a line of it. "-" marks a line that would go, and "+" one that returns.
    lines: list[tuple[str, str]]


# A deploy, and the one before it if there is one.
Step = tuple[Deploy, Deploy | None]


def unseen(mine: Deploy, past: Sequence[Deploy], git_ids: Collection[str]) -> list[Step]:
    """The latest deploys that this checkout has not seen. Both lists have the newest first.

    ``git_ids`` names the commits that led to the checkout, and the contents in them.
    """
    known = {*git_ids, *(kept.git_id for kept in mine.files.values())} - {""}
    steps: list[Step] = []
    for position, deploy in enumerate(past):
        earlier = past[position + 1 :]
        is_in_git = all(kept.git_id in known for kept in deploy.files.values())
        # The same folder may have been set back since, to an earlier commit or to a saved copy.
        is_set_back = deploy.commit not in (None, *known) or any(
            map(mine.has_the_files_of, earlier)
        )
        is_own = deploy.checkout == mine.checkout and not is_set_back
        if not (is_in_git or is_own or mine.has_the_files_of(deploy)):
            steps.append((deploy, next(iter(earlier), None)))
        elif deploy.reached_everything:
            break
    return steps


def reverted(mine: Deploy, steps: Sequence[Step], contents: Contents) -> list[Revert]:
    """What ``mine`` would take back of each unseen deploy."""
    if not steps:
        return []
    deployed, wanted = _lines(steps[0][0], contents), _lines(mine, contents)
    going, coming = deployed - wanted, wanted - deployed
    reverts = []
    for deploy, before in steps:
        new, old = _lines(deploy, contents), _lines(before, contents)
        lost, back = (new - old) & going, (old - new) & coming
        # Each line is charged only to the last deploy that touched it.
        going, coming = going - lost, coming - back
        marked = [(name, f"- {line}") for name, line, _ in lost]
        marked += [(name, f"+ {line}") for name, line, _ in back]
        if marked:
            reverts.append(Revert(deploy, marked))
    return reverts


def _lines(deploy: Deploy | None, contents: Contents) -> Counter[tuple[str, str, str]]:
    """Each line, with its file's name. A file that cannot be shown is known by its checksum."""
    found: Counter[tuple[str, str, str]] = Counter()
    if deploy is None:
        return found
    for name, kept in deploy.files.items():
        if (lines := deploy.lines_of(name, contents)) is None:
            found[name, "(a version that is not shown)", kept.sha256] += 1
        else:
            found.update((name, line.strip(), "") for line in lines if line.strip())
    return found
