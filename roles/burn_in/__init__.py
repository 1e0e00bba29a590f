"""Acceptance jobs for `verify --burn-in`. This role has only checks, and changes no node."""

from rackwright.rolekit.node_choice import SLURM_NODES

APPLIES_TO = SLURM_NODES
