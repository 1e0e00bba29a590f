"""For checks: runs a command that has to succeed."""

from testinfra.host import Host

# What srun --immediate says when it has waited in vain.
BUSY = "Requested nodes are busy"
_GET = """import http.client, sys
web = http.client.HTTPConnection(sys.argv[1], timeout=60)
web.request("GET", sys.argv[2])
print(web.getresponse().status)"""


def ask(host: Host, trouble: str, command: str, *arguments: str) -> str:
    """The command's output. If it fails, so does the check, with ``trouble`` and its last words."""
    result = host.run(command, *arguments)
    said = (result.stderr.strip() or result.stdout.strip() or "no output").splitlines()[-1]
    assert result.succeeded, f"{trouble} ({said})"
    return result.stdout.strip()


def asks_for_a_login(host: Host, address: str, path: str) -> None:
    """Fails the check unless the web server refuses a visitor who has not logged in."""
    trouble = f"nothing answers at {address}"
    status = ask(host, trouble, "python3 -I -c %s %s %s", _GET, address, path)
    assert status == "401", f"{address}{path} answers {status} to somebody who has not logged in"
