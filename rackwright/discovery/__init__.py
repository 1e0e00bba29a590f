"""Finds out what hardware a node has, and writes it as a `nodes:` section."""
