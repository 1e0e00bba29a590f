"""Runs kubectl with the user's kubeconfig for this cluster, whatever KUBECONFIG says."""

from __future__ import annotations

import json
import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

FOLDER = Path("/etc/rackwright/kubernetes")


class KubectlError(Exception):
    pass


def account() -> pwd.struct_passwd:
    return pwd.getpwuid(os.getuid())


def config() -> Path:
    return FOLDER / "users" / account().pw_name


def argv(*words: str) -> list[str]:
    return ["kubectl", f"--kubeconfig={config()}", *words]


def run(*words: str, stdin: object = None) -> Any:
    """Runs kubectl with ``stdin`` as JSON. Returns the JSON object that it prints, if any."""
    done = subprocess.run(
        argv(*words), input=json.dumps(stdin), capture_output=True, encoding="utf-8", check=False
    )
    if done.returncode:
        raise KubectlError(done.stderr.strip().rpartition("\n")[2])
    return json.loads(done.stdout) if done.stdout.startswith("{") else None


def listed(kinds: str) -> list[Any]:
    return list(run("get", kinds, "--output=json")["items"])
