from testinfra.host import Host

from rackwright.rolekit.asking import ask


def test_slurm_commands_reach_the_controller(host: Host) -> None:
    answer = ask(host, "the controller does not answer", "scontrol ping")
    down = [line for line in answer.splitlines() if line.endswith(" DOWN")]
    assert " UP" in answer and not down, f"a controller does not answer ({down or answer})"
