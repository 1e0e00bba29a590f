"""What `verify` prints about the checks' results."""

import os

from rackwright.agent.system import finish, start
from rackwright.cli import parser, remote
from rackwright.verify import runner
from rackwright.verify.runner import verify as real_verify


def test_the_failed_lines_add_up_to_the_sum(simulation, monkeypatch, capsys):
    def verify(driver, junit, burn_in, report):
        results = [
            runner.Result("head", "common", "matches", "failed", "one differs\nanother differs"),
            runner.Result("n1", "common", "matches", "failed", "a third differs"),
        ]
        for result in results:
            report(result)
        return results

    monkeypatch.setattr(runner, "verify", verify)
    assert remote.verify(parser.build().parse_args(["verify", str(simulation.site)])) == 1
    output = capsys.readouterr().out
    assert output.count("FAILED") == 2 and "0 passed, 2 failed" in output
    assert "\n    another differs\n" in output


def test_a_command_that_timed_out_is_neither_a_pass_nor_a_finding(simulation, monkeypatch):
    answer, silence = simulation.answer, finish(start(["sleep", "600"]), 0)
    monkeypatch.setattr(
        simulation,
        "answer",
        lambda node, verb, ask: {"result": silence} if verb == "shell" else answer(node, verb, ask),
    )
    monkeypatch.setattr(runner, "verify", real_verify)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    checks = simulation.command("verify")["checks"]
    ran = [check for check in checks if check["role"] != "common" and check["outcome"] != "skipped"]
    assert len(ran) > 5
    for check in ran:
        assert check["outcome"] == "failed", check
        assert check["message"].startswith("not checked, because a command timed out"), check
