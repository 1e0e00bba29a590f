"""Repairs compute nodes. The head decides; a node applies its own cures, from a fixed list."""
