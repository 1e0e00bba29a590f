from testinfra.host import Host

from rackwright.verify.asking import ask


def test_slurm_commands_reach_the_controller(host: Host) -> None:
    answer = ask(host, "the controller does not answer", "scontrol ping")
    assert " UP" in answer, f"the controller does not answer ({answer})"
