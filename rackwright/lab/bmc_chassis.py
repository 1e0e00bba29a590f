"""ipmi_sim runs this in the BMC's folder, as `get power` or `set power 0|1`."""

import sys
from pathlib import Path

from rackwright.lab import monitor

if __name__ == "__main__":
    guest = Path.cwd().parent
    match sys.argv[1:]:
        case ["get", "power"]:
            print(f"power:{int(monitor.has_power(guest))}")
        case ["set", "power", ("0" | "1") as state]:
            monitor.set_power(guest, state == "1")
        case _:
            sys.exit("the lab's BMC can only switch the power")
