"""Finds the roles, and merges what they declare for each node. No host is touched."""
