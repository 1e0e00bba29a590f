"""Opens $DISPLAY as an X client would, with the cookie that sshd has stored."""

import os
import socket
import struct
import subprocess

display = os.environ["DISPLAY"]
_, kind, cookie = subprocess.check_output(["xauth", "list", display]).split()
hello = struct.pack("<cxHHHHxx", b"l", 11, 0, len(kind), 16) + kind + b"\0\0"
port = 6000 + int(display.partition(":")[2].partition(".")[0])
with socket.create_connection(("localhost", port)) as screen:
    screen.sendall(hello + bytes.fromhex(cookie.decode()))
    screen.recv(1)
