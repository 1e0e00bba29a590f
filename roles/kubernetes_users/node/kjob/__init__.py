"""Managed by rackwright. kjob, with which a researcher runs a job file on Kubernetes."""
