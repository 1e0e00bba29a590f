"""Deletes unused files from users' scratch folders. It runs as root, on the nodes' own Python."""


class RefusedError(Exception):
    """The purge must not run. The message says why."""
