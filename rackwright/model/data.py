"""Reads the tables that ship with rackwright."""

from pathlib import Path
from typing import Any

import yaml

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_table(module_file: str, name: str) -> Any:
    """The YAML file ``name`` that lies beside a module."""
    return yaml.load(Path(module_file).with_name(name).read_bytes(), LOADER)
