"""Slurm alone."""

from rackwright.api import deploy
from rackwright.deploys import SLURM

deploy(only=SLURM)
