"""The lab's example inventory, at any size."""

from pathlib import Path

import yaml

from rackwright.inventory.load import FILE_NAME, load
from rackwright.model import Cluster

# Reserved for benchmarks, so no real machine has it.
SUBNET = "198.18.0"
USERS = 5


def write(folder: Path, hosts: int, max_time: str, users: int = USERS, mounts: int = 1) -> Cluster:
    """``folder`` holds the key that root, and every user, logs in with."""
    compute = f"gpu[001-{hosts - 2:03}]"
    key = (folder / "key.pub").read_text().strip()
    hardware = {"cpus": 1, "memory": "2 GiB", "gpus": {"model": "a100-sxm4-80gb", "count": 2}}
    shared = ["/home", *(f"/data{number}" for number in range(1, mounts))]
    document = {
        "name": "bench",
        "os": "debian-13",
        "ssh": {"user": "root", "key": "key", "config": "ssh_config"},
        "secrets": {"key_file": "secrets.key"},
        "nodes": [
            {"names": "head", "roles": ["head"], "address": f"{SUBNET}.1"},
            {"names": "login", "roles": ["login"], "address": f"{SUBNET}.2"},
            {"names": compute, "address": f"{SUBNET}.[3-{hosts}]", **hardware},
        ],
        "nvidia": {"driver": "external"},
        "partitions": {"gpu": {"nodes": compute, "default": True, "max_time": max_time}},
        "mounts": {path: {"type": "nfs", "server": "head"} for path in shared},
        "scratch": {"path": "/scratch"},
        "users": {
            f"user{number}": {"uid": 2001 + number, "groups": ["vision"], "ssh_keys": [key]}
            for number in range(users)
        },
    }
    (folder / FILE_NAME).write_text(yaml.safe_dump(document))
    return load(folder)
