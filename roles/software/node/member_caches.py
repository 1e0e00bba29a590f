#!/usr/bin/python3 -I
"""Makes a cache folder for each of the directory's members, who are on standard input.

The argument is the folder that holds all users' caches. Only root can write to it.
"""

import json
import os
import sys
from pathlib import Path


def main(parent: Path) -> None:
    for member in json.load(sys.stdin):
        if account := member["account"]:
            folder = parent / member["name"]
            folder.mkdir(0o700, exist_ok=True)
            os.chown(folder, account["uid"], account["gid"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
