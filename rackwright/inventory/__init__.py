"""Turns cluster.yaml into a Cluster, or into a list of mistakes with their lines."""
