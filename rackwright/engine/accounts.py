"""Users and groups."""

import time
from collections.abc import Iterator

from rackwright.engine.changes import Change, Comparison, Kind, Step, note, run
from rackwright.model.units import DAY
from rackwright.rolekit.observed import Account, Blocker
from rackwright.rolekit.resources import Group, Phase, User


def changes(comparison: Comparison) -> Iterator[Change]:
    observed = comparison.observed
    for role, user in comparison.wanted(User):
        account = observed.accounts.get(user.name)
        if account is None:
            steps = _create(user, has_group=user.name in observed.groups)
            summary = f"add user {user.name} (uid {user.uid})"
            reason = f"user {user.name} is missing"
            yield Change(
                Phase.IDS, role, summary, reason, steps, kind=Kind.ADDS_USER, subjects=(user.name,)
            )
        elif not user.system:
            had_expiry = comparison.managed.get(f"user:{user.name}", {}).get("expires", False)
            yield from _update(role, user, account, had_expiry)
    for role, group in comparison.wanted(Group):
        if group.name not in observed.groups:
            summary = f"add group {group.name} (gid {group.gid})"
            step = run("groupadd", "--gid", str(group.gid), group.name)
            yield Change(Phase.IDS, role, summary, f"group {group.name} is missing", [step])
        yield from _set_members(comparison, role, group.name, group.members)
    for name, entry in comparison.dropped("group"):
        if name in observed.groups:
            yield from _set_members(comparison, entry["role"], name, ())
    for name, entry in comparison.dropped("user"):
        if name in observed.accounts and not observed.accounts[name].locked:
            yield Change(
                Phase.IDS,
                entry["role"],
                f"lock user {name} (the files stay)",
                f"user {name} has left the inventory but is not locked",
                [run("usermod", "--expiredate", "1", name)],
                kind=Kind.LOCKS_USER,
                subjects=(name,),
            )


def blockers(comparison: Comparison) -> Iterator[Blocker]:
    observed = comparison.observed
    uids = {name: account.uid for name, account in observed.accounts.items()}
    gids = {name: group.gid for name, group in observed.groups.items()}
    users = [(user.name, user.uid) for _, user in comparison.wanted(User)]
    # A daemon's group is compared only when it has to be made, since daemons go by the uid.
    groups = [
        (user.name, user.uid)
        for _, user in comparison.wanted(User)
        if not (user.system and user.name in gids)
    ]
    groups += [(group.name, group.gid) for _, group in comparison.wanted(Group)]
    yield from _id_clashes("user", "uid", uids, users)
    yield from _id_clashes("group", "gid", gids, groups)
    if observed.login in dict(comparison.dropped("user")):
        yield Blocker(
            f"this deploy would lock {observed.login}, the account that it logs in with",
            "deploy as another admin, with --ssh-user",
        )


def _id_clashes(
    kind: str, label: str, existing: dict[str, int], wanted: list[tuple[str, int]]
) -> Iterator[Blocker]:
    """Finds each name that has another number on the node, and each number that is taken."""
    holders = {number: name for name, number in existing.items()}
    for name, number in wanted:
        if name in existing and existing[name] != number:
            yield Blocker(
                f"{kind} {name} has {label} {existing[name]} here, not {number}",
                f"put {existing[name]} in the inventory if every node has it; or else run "
                f"`{kind}mod --{label} {number} {name}` here and chown the files",
            )
        elif name not in existing and number in holders:
            yield Blocker(
                f"{label} {number}, meant for {name}, belongs to {kind} {holders[number]} here",
                f"give {name} another {label} in the inventory",
            )


def _create(user: User, has_group: bool) -> list[Step]:
    uid = str(user.uid)
    options = ["--home-dir", user.home, "--shell", user.shell, f"--comment={user.full_name}"]
    options += ["--create-home" if user.create_home else "--no-create-home"]
    # "*" allows keys and no password; useradd's own "!" reads as locked to an sshd without PAM.
    options += ["--system"] if user.system else ["--password", "*"]
    options += [f"--expiredate={user.expires}"] if user.expires else []
    group = [] if has_group else [run("groupadd", "--gid", uid, user.name)]
    return [*group, run("useradd", "--uid", uid, "--gid", user.name, *options, user.name)]


def _update(role: str, user: User, account: Account, had_expiry: bool) -> Iterator[Change]:
    # A date that an admin set by hand stays, unless the inventory gives one.
    is_other_date = account.expires != user.expires and (user.expires or had_expiry)
    expiry = f"--expiredate={user.expires or ''}"
    # For each thing that differs, the option of usermod that corrects it.
    differences = {}
    if account.home != user.home:
        differences["home"] = f"--home={user.home}"
    if account.shell != user.shell:
        differences["shell"] = f"--shell={user.shell}"
    if account.full_name != user.full_name:
        differences["full name"] = f"--comment={user.full_name}"
    if account.gid != user.uid:
        differences["primary group"] = f"--gid={user.uid}"
    if is_other_date and not account.locked:
        differences["expiry date"] = expiry
    if account.locked:
        summary, reason = f"unlock user {user.name}", f"user {user.name} is listed but locked"
        yield Change(Phase.IDS, role, summary, reason, [run("usermod", expiry, user.name)])
    if differences:
        listed = ", ".join(differences)
        is_past = user.expires is not None and user.expires <= time.time() // DAY
        yield Change(
            Phase.IDS,
            role,
            f"update user {user.name}: {listed}",
            f"user {user.name} differs in: {listed}",
            [run("usermod", *differences.values(), user.name)],
            kind=Kind.LOCKS_USER if is_past and "expiry date" in differences else Kind.OTHER,
            subjects=(user.name,),
        )


def _set_members(
    comparison: Comparison, role: str, name: str, members: tuple[str, ...]
) -> Iterator[Change]:
    """Gives a group the inventory's members. Those that someone else added stay."""
    entry = comparison.observed.groups.get(name)
    present = set(entry.members if entry else ())
    ours = set(comparison.managed.get(f"group:{name}", {}).get("members", ()))
    wanted = (present - ours) | set(members)
    if wanted != present:
        moves = [f"+{user}" for user in sorted(wanted - present)]
        moves += [f"-{user}" for user in sorted(present - wanted)]
        # Noted first, so that a member who is added now can be taken out after any crash.
        record = {"role": role, "kind": "group", "members": sorted(ours | set(members))}
        yield Change(
            Phase.IDS,
            role,
            f"set the members of {name}: {' '.join(moves)}",
            f"group {name} has other members than the inventory",
            [
                note(managed={f"group:{name}": record}),
                run("gpasswd", "--members", ",".join(sorted(wanted)), name),
            ],
        )
