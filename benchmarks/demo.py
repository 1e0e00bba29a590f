"""Times `rackwright demo` from no lab, with the image already built. Needs root; takes --keep."""

import subprocess
import sys
import time

from rackwright.lab import lifecycle, machine


def main() -> None:
    if lifecycle.current():
        sys.exit("a lab is running, and its boot would not be timed: run `rackwright lab down`")
    rackwright = [sys.executable, "-m", "rackwright"]
    subprocess.run([*rackwright, "lab", "prepare"], check=True)
    started = time.perf_counter()
    subprocess.run([*rackwright, "demo", *sys.argv[1:]], check=True)
    seconds = time.perf_counter() - started
    print(f"demo: {seconds:.0f} s with {'KVM' if machine.has_kvm() else 'emulation'}")


if __name__ == "__main__":
    main()
