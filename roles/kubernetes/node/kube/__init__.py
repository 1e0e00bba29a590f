"""Managed by rackwright. What the head and the nodes do with Kubernetes's API."""
