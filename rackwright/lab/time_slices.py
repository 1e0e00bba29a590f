"""Long time slices on the host, for emulated guests that outnumber its cores.

QEMU needs the whole of a core's cache. With Linux's usual 3 ms, guests that share a core spend much
of each slice on filling that cache again.
"""

import ctypes
import os
import struct

# The longest that Linux allows. Before 6.12 it ignores the length, and takes only the policy.
SLICE_NANOSECONDS = 100_000_000
# The system call's number on x86-64. Python has no function for it, nor has Debian 12's chrt.
_SCHED_SETATTR = 314
# Size, policy, flags, nice, priority, runtime, deadline and period.
_SCHED_ATTR = struct.Struct("IIQiIQQQ")


def lengthen() -> None:
    """Asks for long time slices for this thread and all processes that it starts from now on."""
    # Without SCHED_BATCH, each tick of one guest's clock would interrupt another guest.
    request = _SCHED_ATTR.pack(
        _SCHED_ATTR.size, os.SCHED_BATCH, 0, os.nice(0), 0, SLICE_NANOSECONDS, 0, 0
    )
    # If the host refuses, the lab is only slower.
    ctypes.CDLL(None).syscall(_SCHED_SETATTR, 0, request, 0)
