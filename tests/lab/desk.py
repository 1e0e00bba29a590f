"""Runs a command of the manual as an admin would, but aimed at the lab."""

import os
import pty
import re

from tests.support import run

GIT_USER = {
    f"GIT_{who}_{what}": "ops" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


def aimed_at(lab, step, guests):
    """``guests`` has the guest that stands for each address on the page."""
    arguments = vars(step.arguments) if step.arguments else {}
    if arguments.get("function") == "discover.discover":
        # The page's own flags go, since its inventory has addresses outside the lab.
        _, arrow, file = step.line.partition(" >")
        guest = guests[arguments["hosts"]]
        return f"rackwright discover {guest} --inventory {lab.folder}{arrow}{file}"
    if arguments.get("function") == "secrets.names":
        return f"rackwright secrets list {lab.folder}"
    # The flag goes before a comment, the next command, and the command that `exec` runs.
    return re.sub(r"(?= +#|;| -- |$)", " --lab" if "lab" in arguments else "", step.line, count=1)


def at_the_desk(lab, step, guests, folder):
    """Returns what it printed. Its input is a terminal, at which a question is answered with y."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"y\n")
        line = f"exec <{os.ttyname(terminal)}; {aimed_at(lab, step, guests)}"
        return run("sh", "-c", line, cwd=folder, env=os.environ | GIT_USER).stdout
    finally:
        os.close(keyboard)
        os.close(terminal)
