"""A node for the GPU programs to run on: the lab's nvidia-smi and a systemctl, in a folder."""

import json

from rackwright.lab import places
from rackwright.roles.health.node.gpu_watch import cards, faults, resetting, signs, xids
from tests.support import save

BUSES = ["0000:01:00.0", "0000:02:00.0", "0000:03:00.0"]
SYSTEMCTL = """verb=$1; shift
[ $verb = is-active ] || echo $verb "$@" >>ROOT/calls
for unit; do
    case $verb in
    is-active) if [ -e ROOT/units/$unit ]; then echo active; else echo inactive; exit 3; fi ;;
    stop) rm ROOT/units/$unit ;;
    start) [ ! -e ROOT/broken-$unit ] && touch ROOT/units/$unit || exit 1 ;;
    esac
done"""


class GpuNode:
    """Three A100s. Time passes only in `watch`."""

    def __init__(self, root, monkeypatch, program, capsys):
        self.root, self.monkeypatch, self.program, self.capsys = root, monkeypatch, program, capsys
        self.now, self.log = 0, []
        for name, folder in (("CONFIG", "etc"), ("STATE", "run"), ("LASTING_STATE", "var")):
            monkeypatch.setattr(cards, name, root / folder)
        monkeypatch.setattr(resetting, "PROCESSES", root / "proc")
        monkeypatch.setattr(resetting, "MODULES", root / "modules")
        monkeypatch.setattr(resetting, "PATIENCE_SECONDS", 0)
        monkeypatch.setattr(resetting.signal, "signal", lambda *_: None)
        monkeypatch.setattr(xids, "kernel_log", lambda: enumerate(self.log))
        monkeypatch.setattr(signs, "time", self)
        script = (places.GUEST_FILES / "nvidia-smi").read_text()
        for path in ("/etc/lab", "/dev/nvidia", "/run/lab"):
            script = script.replace(path, f"{root}{path}")
        program("lab-smi", script)
        program("systemctl", SYSTEMCTL.replace("ROOT", str(root)))
        program("squeue", "")
        self.answer()
        for number in range(3):
            save(root / "dev", "", f"nvidia{number}")
        save(root / "etc", json.dumps([{"model": "a100", "ids": ["20b2"]}] * 3), "gpus.json")
        (root / "units").mkdir()
        self.boot()

    def monotonic(self):
        return self.now

    def boot(self, uuids=("GPU-a", "GPU-b", "GPU-c")):
        for file in self.root.glob("run/*"):
            file.unlink()
        table = [f"{uuid} 0{n + 1} 20b2 81920 NVIDIA A100\n" for n, uuid in enumerate(uuids)]
        save(self.root / "etc/lab", "".join(table), "gpus")
        offered = [{"uuid": uuid, "bus": bus} for uuid, bus in zip(uuids, BUSES, strict=False)]
        save(self.root / "run", json.dumps(offered), "offered.json")

    def configure(self, **settings):
        save(self.root / "etc", json.dumps(settings), "gpu-health.json")

    def answer(self, cases=""):
        """Puts shell cases over nvidia-smi's arguments before the stand-in's answers."""
        note = f'[ "$1" != --gpu-reset ] || echo "$*" >>{self.root}/calls'
        self.program("nvidia-smi", f'{note}\ncase "$*" in\n{cases}\n*) exec lab-smi "$@";; esac')

    def set(self, name, value, *numbers):
        """Writes one of the stand-in's files, for the first card unless others are named."""
        for number in numbers or [0]:
            save(self.root / "etc/lab", f"{value}\n", f"{name}-{number}")

    def load(self, percent):
        self.set("readings", f"{percent} 60 0", 0, 1, 2)

    def command(self, function, *arguments):
        self.monkeypatch.setattr("sys.argv", ["program", *arguments])
        return function(), self.capsys.readouterr().out.strip()

    def step(self, mode):
        status, said = self.command(faults.check, mode)
        assert status == bool(said)
        return said

    def watch(self, times=1):
        """Fires the timer, and gives what it said the last time."""
        for _ in range(times):
            self.now += 30
            said = self.step("--watch")
        return said

    def cures(self):
        status, said = self.command(faults.report)
        assert status == 0
        return [(fault["bus"], fault["cure"]) for fault in json.loads(said)]

    def start(self, *units):
        for unit in units:
            (self.root / "units" / unit).touch()

    def running(self):
        return {unit.name for unit in (self.root / "units").iterdir()}

    def calls(self):
        """Each reset and each change to a unit, in order."""
        file = self.root / "calls"
        return file.read_text().splitlines() if file.exists() else []
