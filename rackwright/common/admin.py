"""Who runs the command."""

import getpass
import os
import socket


def name_and_machine() -> str:
    """As other admins are told it, such as ada@laptop. Under sudo it is still the person."""
    return f"{os.environ.get('SUDO_USER') or getpass.getuser()}@{socket.gethostname()}"
