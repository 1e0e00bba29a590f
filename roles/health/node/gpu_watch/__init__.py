"""Managed by rackwright. Watches a node's GPUs: faults, what a job leaves behind, and metrics."""
