"""The machines and the scheduler. They record each harm that a real cluster would suffer."""

from dataclasses import dataclass, field
from pathlib import Path

from rackwright.model.slurm import SLURM_CONF
from rackwright.roles.slurmctld.layout import Layout

QUEUE = "/var/lib/slurm/slurmctld/job_state"
SSHD_SETTINGS = "/etc/ssh/sshd_config.d/10-rackwright.conf"
# With this setting no program of Slurm starts, so the trial finds it.
UNPARSABLE = "MaxJobCount=20.000"
# These pass the trial, and then stop one daemon.
STOPS = {"slurmctld": "MaxArraySize=666", "slurmd": "MaxStepCount=666"}
# With this one slurmctld answers, and dies three seconds after each start.
CRASHES = "MaxArraySize=667"
# How long a job on a drained node takes to finish. Other jobs run for ever.
LAST_SECONDS = 40


@dataclass
class Job:
    node: str
    partition: str
    ends: float | None = None


@dataclass
class Machine:
    name: str
    root: Path
    boots: int = 1
    packages: dict[str, str] = field(default_factory=dict)
    accounts: dict[str, list] = field(default_factory=dict)
    groups: dict[str, list] = field(default_factory=dict)
    owners: dict[str, list[str]] = field(default_factory=dict)
    enabled: set[str] = field(default_factory=set)
    # The running units, each with the slurm.conf that it has read.
    active: dict[str, str] = field(default_factory=dict)
    started: dict[str, float] = field(default_factory=dict)
    # By name: when it fires.
    timers: dict[str, float] = field(default_factory=dict)
    has_database: bool = False
    has_history: bool = False
    kernel_on_disk: str = "old"
    kernel: str = "old"
    # Its sshd refuses new logins for as long as it has rackwright's settings.
    chokes_on_settings: bool = False
    refuses_logins: bool = False

    def path(self, path):
        return self.root / path.lstrip("/")

    def text(self, path):
        return self.path(path).read_text() if self.path(path).exists() else ""

    def write(self, path, text):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)

    @property
    def config(self):
        return self.text(SLURM_CONF)


@dataclass
class World:
    machines: dict[str, Machine]
    now: float = 1000
    jobs: dict[str, Job] = field(default_factory=dict)
    drains: dict[str, str] = field(default_factory=dict)
    # Each slurm.conf that has passed a trial, or on which a controller has run.
    proved: set[str] = field(default_factory=set)
    harm: list[str] = field(default_factory=list)

    @property
    def head(self):
        return self.machines["head"]

    @property
    def layout(self):
        """What the running controller has read, or None."""
        text = self.head.active.get("slurmctld")
        return None if text is None else Layout.parse(text)

    def submit(self, job, node, partition="main"):
        self.jobs[job] = Job(node, partition)
        self.head.write(QUEUE, " ".join(self.jobs))

    def jobs_on(self, node):
        return [name for name, job in self.jobs.items() if job.node == node]

    def end(self, jobs, by):
        for job in jobs:
            self.harm.append(f"{by} ended job {job}")
            del self.jobs[job]

    def start(self, machine, unit):
        machine.active.pop(unit, None)
        config = machine.config
        if unit.startswith("slurm") and (UNPARSABLE in config or STOPS.get(unit, "\0") in config):
            return False
        machine.active[unit], machine.started[unit] = config, self.now
        if unit == "slurmctld":
            self._start_controller(machine)
        elif unit == "slurmdbd":
            machine.has_history = True
        elif unit == "ssh":
            has_settings = machine.text(SSHD_SETTINGS) != ""
            machine.refuses_logins = machine.chokes_on_settings and has_settings
        return True

    def has_crashed(self, machine, unit):
        is_doomed = unit == "slurmctld" and CRASHES in machine.active.get(unit, "")
        return is_doomed and self.now >= machine.started[unit] + 3

    def reboot(self, machine):
        self.end(self.jobs_on(machine.name), f"the reboot of {machine.name}")
        if machine is not self.head and machine.name not in self.drains:
            self.harm.append(f"{machine.name} was rebooted while it could be given jobs")
        machine.boots, machine.kernel = machine.boots + 1, machine.kernel_on_disk
        machine.active.clear()
        for unit in sorted(machine.enabled):
            self.start(machine, unit)

    def finish_jobs(self):
        for name, job in list(self.jobs.items()):
            if job.node in self.drains:
                job.ends = job.ends or self.now + LAST_SECONDS
                if self.now >= job.ends:
                    del self.jobs[name]

    def _start_controller(self, head):
        self.proved.add(head.config)
        known, partitions = head.text(QUEUE).split(), self.layout.partitions
        self.end([name for name in self.jobs if name not in known], "a controller without it")
        gone = [name for name, job in self.jobs.items() if job.partition not in partitions]
        self.end(gone, "the removal of its partition")
        head.write(QUEUE, " ".join(self.jobs))
