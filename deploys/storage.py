"""Exports, mounts and scratch alone."""

from rackwright.api import deploy
from rackwright.deploys import STORAGE

deploy(only=STORAGE)
