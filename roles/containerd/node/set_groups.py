#!/usr/bin/python3 -IS
"""Managed by rackwright. Gives a process in a user's pod the groups of that user's account.

containerd would add any group that the image's own /etc/group claims, and NFS would believe it.
The arguments are runc's, for `create` or `exec`.
"""

from __future__ import annotations

import json
import os
import pwd
import sys
from pathlib import Path

BUNDLES = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")


def set_groups(arguments: list[str], bundles: Path = BUNDLES) -> None:
    """Rewrites the groups in the file from which runc is about to start the process."""
    file = bundles / arguments[-1] / "config.json"
    container = json.loads(file.read_text())
    if not container["annotations"]["io.kubernetes.cri.sandbox-namespace"].startswith("user-"):
        return
    document, process = container, container["process"]
    # For `runc exec`, the process is described in a file of its own.
    if "--process" in arguments:
        file = Path(arguments[arguments.index("--process") + 1])
        document = process = json.loads(file.read_text())
    user = process["user"]
    try:
        user["additionalGids"] = os.getgrouplist(pwd.getpwuid(user["uid"]).pw_name, user["gid"])
    except KeyError:
        user["additionalGids"] = []
    file.write_text(json.dumps(document))


if __name__ == "__main__":
    set_groups(sys.argv[1:])
