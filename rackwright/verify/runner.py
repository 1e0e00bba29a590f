"""Collects the checks with pytest, gives each its node, and gathers the results."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from testinfra.host import Host

from rackwright.common.errors import RackwrightError, printable
from rackwright.engine.deployer import Deployer
from rackwright.engine.session import HostRun
from rackwright.model import Cluster, Node
from rackwright.rolekit import check_scopes
from rackwright.verify import backend
from rackwright.verify.side_by_side import Check, SideBySide

_COMMON_CHECKS = Path(__file__).with_name("checks.py")


@dataclass(frozen=True)
class Result:
    host: str
    role: str
    check: str
    outcome: str  # passed, failed or skipped
    message: str


def verify(
    deployer: Deployer, junit: Path | None, burn_in: bool, report: Callable[[Result], None]
) -> list[Result]:
    if not __debug__:
        raise RackwrightError("Python's -O switches every check off", "unset PYTHONOPTIMIZE")
    session = deployer.session
    roles = {_COMMON_CHECKS.resolve(): "common"} | {
        (role.folder / "checks.py").resolve(): role.name
        for role in session.cluster.roles
        if (role.folder / "checks.py").is_file()
    }
    plugin = _Plugin(deployer, roles, burn_in, report)
    # Nothing in the admin's folder or environment may add, drop or bend a check.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    options = ["-c", os.devnull, "--noconftest", "--import-mode=importlib", "--assert=plain", "-s"]
    options += ["--rootdir", os.path.commonpath(list(roles))]
    options += ["-p", "no:terminal", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    options += ["--junit-xml", str(junit), "-o", "junit_suite_name=rackwright"] if junit else []
    with contextlib.ExitStack() as connections:
        for name in [name for name, run in session.runs.items() if run.observed]:
            channel = connections.enter_context(deployer.channel(name))
            plugin.hosts[name] = backend.host_on(channel, backend.CheckBackend)
        status = pytest.main([*options, *map(str, roles)], plugins=[plugin])
    if plugin.broken:
        raise RackwrightError(f"a check cannot be loaded: {plugin.broken[0]}", "correct that file")
    if status == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or not plugin.results:
        raise RackwrightError(f"no check ran to its end ({status!r})", "reinstall rackwright")
    return plugin.results


class _Plugin:
    def __init__(
        self,
        deployer: Deployer,
        roles: dict[Path, str],
        burn_in: bool,
        report: Callable[[Result], None],
    ) -> None:
        self.session, self.roles, self.report = deployer.session, roles, report
        self.burn_in = burn_in
        self.results: list[Result] = []
        self.broken: list[str] = []
        self.hosts: dict[str, Host] = {}
        self._sites = {r.folder.resolve() for r in self.session.cluster.roles if r.from_site}
        self._ahead: dict[pytest.Item, Check] = {}

    @pytest.fixture
    def cluster(self) -> Cluster:
        return self.session.cluster

    @pytest.fixture
    def nodes(self) -> list[Node]:
        """Those within --limit."""
        return [run.node for run in self.session.runs.values()]

    @pytest.fixture(autouse=True)
    def run(self, node: Node) -> HostRun:
        run = self.session.runs[node.name]
        if run.out_of_service is not None:
            pytest.skip(f"out of service: {run.out_of_service}")
        return run

    @pytest.fixture
    def host(self, node: Node) -> Host:
        if node.name not in self.hosts:
            pytest.skip("the node could not be read")
        return self.hosts[node.name]

    @pytest.fixture
    def head(self) -> Host:
        if self.session.cluster.head.name not in self.hosts:
            pytest.skip("the head is outside --limit, or could not be read")
        return self.hosts[self.session.cluster.head.name]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        nodes = [run.node for run in self.session.runs.values()]
        metafunc.parametrize("node", nodes, ids=[node.name for node in nodes])

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        cluster = self.session.cluster
        roles = {role.folder.resolve(): role for role in cluster.roles}
        # Later entries win, so this finds each group's first node, and prefers one that was read.
        runs = sorted(self.session.runs.values(), key=lambda run: run.observed is None)
        firsts = {run.node.group_index: run.node for run in reversed(runs)}.values()
        items[:] = [
            item
            for item in items
            if check_scopes.applies(item.function, cluster, _node(item), self.burn_in)
            if _node(item) in firsts or not check_scopes.is_for_a_group(item.function)
            if not (role := roles.get(item.path.resolve().parent))
            or role.applies_to(cluster, _node(item))
        ]
        order = {name: position for position, name in enumerate(self.session.runs)}
        items.sort(key=lambda item: order[_node(item).name])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if not self.broken:
            self._ahead = {item: check for item in session.items if (check := self._as_check(item))}
        self._side_by_side = SideBySide(list(self._ahead.values()))
        try:
            return (yield)
        finally:
            self._side_by_side.stop()

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if item not in self._ahead and self._needs_quiet(item):
            self._side_by_side.wait()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if pyfuncitem not in self._ahead:
            return None
        self._ahead[pyfuncitem].repeat_outcome()
        return True

    def _needs_quiet(self, item: Any) -> bool:
        """Whether the check runs by itself. A site's own may rely on that, and on all of pytest."""
        return check_scopes.is_burn_in(item.function) or item.path.resolve().parent in self._sites

    def _as_check(self, item: Any) -> Check | None:
        """The check with its arguments, if it can run ahead. pytest skips those that lack one."""
        node, cluster = _node(item), self.session.cluster
        run = self.session.runs[node.name]
        offered = {
            "cluster": cluster,
            "nodes": [other.node for other in self.session.runs.values()],
            "node": node,
            "run": run,
            "host": self.hosts.get(node.name),
            "head": self.hosts.get(cluster.head.name),
        }
        arguments = {
            name: offered.get(name) for name in inspect.signature(item.function).parameters
        }
        is_complete = all(value is not None for value in arguments.values())
        if not is_complete or run.out_of_service is not None or self._needs_quiet(item):
            return None
        return Check(
            node.name,
            functools.partial(item.function, **arguments),
            runs_a_job=check_scopes.is_with_a_job(item.function),
            uses_the_head="head" in arguments or node is cluster.head,
        )

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.broken.append(f"{report.nodeid}: {report.longreprtext.splitlines()[-1]}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: Any, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        message = "" if error is None else str(error) or type(error).__name__
        message = printable(self.session.vault.redact(message))
        if report.failed:
            # A traceback would print its frames' arguments, and a sudo password is among them.
            report.longrepr = message
        if report.when == "call" or not report.passed:
            check = item.originalname.removeprefix("test_").replace("_", " ")
            role = self.roles[item.path.resolve()]
            self.results.append(Result(_node(item).name, role, check, report.outcome, message))
            self.report(self.results[-1])
        return report


def _node(item: Any) -> Node:
    node: Node = item.callspec.params["node"]
    return node
