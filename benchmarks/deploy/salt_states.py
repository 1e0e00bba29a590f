"""One host's end state as Salt's states, step for step as site.yml has it."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.deploy.end_state import RECORD_RULES, EndState

# A state's id, its function and its arguments.
State = tuple[str, str, dict[str, Any]]


def high_data(name: str, host: EndState) -> dict[str, Any]:
    states = [*_accounts(host), *_packages(host), *_files(host), *_names(name, host)]
    states += [*_services(host), *_record_rules(host)]
    return {
        identifier: {function: [{key: value} for key, value in arguments.items()]}
        for identifier, function, arguments in states
    }


def _accounts(host: EndState) -> Iterator[State]:
    for group in host["unix_groups"]:
        yield f"group {group['name']}", "group.present", group
    for user in host["users"]:
        arguments = _pick(user, "name", "uid", "groups", "home", "shell")
        arguments |= {"gid": user["uid"], "createhome": user["create_home"]}
        password = {} if user["system"] else {"password": "*"}
        yield f"user {user['name']}", "user.present", arguments | password


def _packages(host: EndState) -> Iterator[State]:
    # This is faster than pkg.installed, which lists every package first.
    names = shlex.join(host["packages"])
    yield _unless("packages", f"dpkg -s {names}", f"apt-get -y install {names}")


def _files(host: EndState) -> Iterator[State]:
    for folder in host["folders"]:
        access = {} if folder["create_only"] else _access(folder)
        yield folder["path"], "file.directory", {"makedirs": True, **access}
    for file in host["files"]:
        text = Path(file["src"]).read_text()
        arguments = {"contents": text, "contents_newline": text.endswith("\n"), **_access(file)}
        arguments |= {"makedirs": True, "dir_mode": "0755", "show_changes": False}
        check = {"check_cmd": file["validate"]} if file["validate"] else {}
        yield file["path"], "file.managed", arguments | check
    units = [file for file in host["files"] if file["path"].startswith("/etc/systemd/")]
    if units:
        yield _command("reload systemd", "systemctl daemon-reload", onchanges=_requisites(units))


def _names(name: str, host: EndState) -> Iterator[State]:
    block = {
        "content": host["hosts_block"],
        "marker_start": "# BEGIN rackwright: edits up to END are overwritten",
        "marker_end": "# END rackwright",
        "prepend_if_not_found": True,
    }
    superseded = {
        "pattern": r"^(?=127\.0\.1\.1\s)",
        "repl": "# superseded by rackwright: ",
        "onchanges": [{"file": "names"}],
    }
    hosts_file = {"name": "/etc/hosts", "backup": False}
    yield "names", "file.blockreplace", hosts_file | block
    yield "installer's name", "file.replace", hosts_file | superseded
    yield _unless("host name", f'[ "$(uname -n)" = {name} ]', "hostname -F /etc/hostname")


def _services(host: EndState) -> Iterator[State]:
    for service in host["services"]:
        if service["stage"] == "base":
            yield from _service(service, host)
    if database := host["database"]:
        yield _unless("database", database["probe"], "mariadb", stdin=database["sql"])
    for service in host["services"]:
        if service["stage"] != "base":
            yield from _service(service, host)


def _service(service: dict[str, Any], host: EndState) -> Iterator[State]:
    unit = service["unit"]
    files = _requisites([file for file in host["files"] if unit in file["notifies"]])
    if service["site_owned"]:
        if files:
            yield _command(f"reload {unit}", f"systemctl reload {unit}", onchanges=files)
        return
    yield unit, "service.running", {"enable": True, "watch": files}
    if service["ready"]:
        ready, retry = shlex.join(service["ready"]), {"attempts": 4, "interval": 5}
        yield _command(f"{unit} answers", ready, retry=retry, onchanges=[{"service": unit}])


def _record_rules(host: EndState) -> Iterator[State]:
    for file in host["files"]:
        if file["path"].endswith("/rules.txt"):
            record = shlex.join(["sh", "-c", RECORD_RULES.read_text(), "sh", file["folder"]])
            yield _command("record the rules", record, onchanges=_requisites([file]))


def _unless(identifier: str, probe: str, action: str, **arguments: object) -> State:
    # Salt's own `unless` looks for a hook in every state module, which takes longer than the rest.
    line = f"{probe} </dev/null >/dev/null || {{ {action} && echo changed=yes; }}"
    return _command(identifier, line, stateful=True, **arguments)


def _command(identifier: str, line: str, **arguments: object) -> State:
    return identifier, "cmd.run", {"name": line, "shell": "/bin/sh", **arguments}


def _requisites(files: list[dict[str, Any]]) -> list[dict[str, str]]:
    return [{"file": file["path"]} for file in files]


def _access(item: dict[str, Any]) -> dict[str, Any]:
    return {"user": item["owner"], **_pick(item, "group", "mode")}


def _pick(item: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: item[key] for key in keys}
