"""For checks: runs a command that has to succeed."""

from testinfra.host import Host

# What srun --immediate says when it has waited in vain.
BUSY = "Requested nodes are busy"


def ask(host: Host, trouble: str, command: str, *arguments: str) -> str:
    """The command's output. If it fails, so does the check, with ``trouble`` and its last words."""
    result = host.run(command, *arguments)
    said = (result.stderr.strip() or result.stdout.strip() or "no output").splitlines()[-1]
    assert result.succeeded, f"{trouble} ({said})"
    return result.stdout.strip()
