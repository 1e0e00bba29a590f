"""Turns a running cluster's slurm.conf and gres.conf into an inventory."""
