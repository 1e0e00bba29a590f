"""A head in a temporary folder. Its files and age are real; Slurm and MariaDB are scripts."""

import contextlib
import getpass
import os
import shutil
import sys
from pathlib import Path

from rackwright.common.errors import RackwrightError
from tests.support import run

# Root hands over to another account, as on a head.
SLURM_USER = "nobody" if os.geteuid() == 0 else getpass.getuser()
STAND_INS = {
    "squeue": 'cat "$HEAD/jobs"',
    "rackwright-kube": 'cat "$HEAD/pods"',
    "sinfo": "echo slurm-wlm 24.11.5",
    "systemctl": 'echo "$@" >>"$HEAD/systemctl"',
    "mariadb-dump": 'cat "$HEAD/database"',
    "mariadb": """case $* in
        *SHOW*) cat "$HEAD/database" ;;
        *DROP*) : >"$HEAD/database" ;;
        *) ! test -e "$HEAD/database is full" && cat >"$HEAD/database" ;;
    esac""",
}


class Head:
    """Stands for a Site and its Channel, and runs keep_backups.py below ``root``."""

    name = "head"

    def __init__(self, root, cluster):
        self.root, self.cluster = root, cluster
        self.queue = Path(cluster.inventory.slurm.state_folder)
        self.install()

    def install(self):
        """As after a first deploy."""
        for folder in (self.root, self.queue):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        shutil.chown(self.queue, SLURM_USER)
        self.path("/var/lib/rackwright").mkdir(parents=True)
        for name, script in STAND_INS.items():
            self.write(f"/bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
        for name in ("cat", "age", "sftp"):
            assert shutil.which(name), f"the tests need {name}, which `./run test` installs"
            self.path(f"/bin/{name}").symlink_to(shutil.which(name))
        self.write("/jobs", "")
        self.write("/database", "")

    def path(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, text):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)
        return self.path(path)

    def progress(self, _):
        pass

    def shell(self, _):
        return contextlib.nullcontext(self)

    def run(self, purpose, *argv, stdin="", seconds=None):
        if argv[0] == "rm":
            return self.path(argv[1]).unlink()
        program = argv[3]
        for old, new in (
            ('ROOT = Path("/")', f'ROOT = Path("{self.root}")'),
            ('SLURM_USER = "slurm"', f'SLURM_USER = "{SLURM_USER}"'),
            ("SETTLE_SECONDS = 6", "SETTLE_SECONDS = 0"),
        ):
            assert old in program
            program = program.replace(old, new)
        variables = {"HEAD": str(self.root), "PATH": str(self.path("/bin"))}
        command = (sys.executable, *argv[1:3], program, *argv[4:])
        done = run(*command, stdin=stdin, status=None, env=variables)
        assert "Traceback" not in done.stderr, done.stderr
        if done.returncode:
            raise RackwrightError(f"could not {purpose}: {done.stderr}", "mend that")
        return done.stdout

    def download(self, path, target):
        target.write(self.path(path).read_bytes())

    def upload(self, source, path):
        self.path(path).write_bytes(source.read())
