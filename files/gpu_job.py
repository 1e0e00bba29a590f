"""Runs inside the job of `verify` or of a repair. Prints what it could do, as one JSON line."""

from __future__ import annotations

import ctypes
import json
import os
import tempfile
from pathlib import Path

MARK = "rackwright-job "
_BYTES = 16 * 2**20
_PATTERN = 0x5A


def devices() -> dict[str, str]:
    """Tries to open each GPU's device file. Gives "open" or the error for each."""
    found = {}
    for device in sorted(Path("/dev").glob("nvidia[0-9]*")):
        try:
            os.close(os.open(device, os.O_RDWR | os.O_NOCTTY))
            found[str(device)] = "open"
        except OSError as error:
            found[str(device)] = os.strerror(error.errno or 0)
    return found


def try_writing(variable: str) -> str:
    """Writes a file in the folder that an environment variable names. Returns the error, or ""."""
    if not (folder := os.environ.get(variable)):
        return f"${variable} is not set"
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".rackwright-verify-") as file:
            file.write(b"written by a check\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return f"{folder} cannot be written to: {error.strerror}"
    return ""


def try_cuda() -> str | None:
    """Fills memory on the GPU and reads it back.

    Returns what went wrong, "" if all went well, or None if the driver's library is missing.
    """
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return None if str(error).startswith("libcuda.so.1: cannot open") else str(error)
    count, device, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    address, size, copy = ctypes.c_uint64(), ctypes.c_size_t(_BYTES), bytearray(_BYTES)
    calls = (
        ("cuInit", 0),
        ("cuDeviceGetCount", ctypes.byref(count)),
        ("cuDeviceGet", ctypes.byref(device), 0),
        ("cuDevicePrimaryCtxRetain", ctypes.byref(context), device),
        ("cuCtxSetCurrent", context),
        ("cuMemAlloc_v2", ctypes.byref(address), size),
        ("cuMemsetD8_v2", address, _PATTERN, size),
        ("cuMemcpyDtoH_v2", (ctypes.c_char * _BYTES).from_buffer(copy), address, size),
    )
    for function, *arguments in calls:
        if status := getattr(cuda, function)(*arguments):
            name = ctypes.c_char_p()
            cuda.cuGetErrorName(status, ctypes.byref(name))
            return f"{function} failed with {name.value.decode() if name.value else status}"
    if count.value != 1:
        return f"CUDA sees {count.value} GPUs, and the job asked for one"
    return "" if copy.count(_PATTERN) == _BYTES else "the GPU's memory gave back other bytes"


if __name__ == "__main__":
    report = {
        "job": os.environ.get("SLURM_JOB_ID"),
        "devices": devices(),
        "writing": [try_writing("HOME"), try_writing("SCRATCH")],
        "cuda": try_cuda() if os.environ.get("CUDA_VISIBLE_DEVICES") else None,
    }
    print(f"\n{MARK}{json.dumps(report)}")
