"""What `verify` prints about the checks' results."""

from rackwright.cli import parser, remote
from rackwright.verify import runner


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
