"""Finds the deployed changes that a checkout lacks, and that a deploy from it would revert.

Replacing a line that the checkout has once had is an ordinary edit. So only the deploys that it has
never seen count, and of their changes only those that still stand.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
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
        if not _has_seen(mine, deploy, earlier, known):
            steps.append((deploy, next(iter(earlier), None)))
        elif deploy.reached_everything:
            break
    return steps


def _has_seen(mine: Deploy, deploy: Deploy, earlier: Sequence[Deploy], known: set[str]) -> bool:
    if mine.has_the_files_of(deploy):
        return True
    if deploy.commit and deploy.commit not in known:
        return False
    if deploy.commit and not deploy.has_uncommitted_edits:
        return True
    # Its edits may have been committed afterwards. But if they only brought back an earlier
    # version of a file, git has had that version all along.
    changed = [
        name for name in deploy.files if earlier and not deploy.has_the_same(name, earlier[0])
    ]
    goes_back = any(deploy.has_the_same(name, other) for name in changed for other in earlier)
    if not goes_back and all(kept.git_id in known for kept in deploy.files.values()):
        return True
    # The folder that it came from has seen it, unless an older copy has been put there since.
    return deploy.checkout == mine.checkout and not any(map(mine.has_the_files_of, earlier))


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
    """Counts the lines of a deploy's files, each as (file, line, the keys above it).

    A file that cannot be shown counts as one line, with its checksum in the place of the keys.
    """
    found: Counter[tuple[str, str, str]] = Counter()
    if deploy is None:
        return found
    for name, kept in deploy.files.items():
        if (lines := deploy.lines_of(name, contents)) is None:
            found[name, "(a version that is not shown)", kept.sha256] += 1
        else:
            found.update((name, line, keys) for line, keys in _under_their_keys(lines))
    return found


def _under_their_keys(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each line, with the keys that it is indented below, so that moving one counts as a change."""
    above: list[tuple[int, str]] = []
    for line in filter(str.strip, lines):
        # A list's dash counts as indentation, since it may stand right below its key.
        depth = len(line) - len(line.lstrip(" \t-"))
        if line.lstrip().startswith("#"):
            yield line.strip(), ""
            continue
        above = [(level, key) for level, key in above if level < depth]
        yield line.strip(), " ".join(key for _, key in above)
        above.append((depth, line[depth:].partition(":")[0]))
