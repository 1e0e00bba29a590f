"""Acceptance jobs for `verify --burn-in`. It declares nothing."""

from rackwright.rolekit.node_choice import SLURM_NODES

APPLIES_TO = SLURM_NODES
