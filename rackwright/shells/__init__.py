"""An admin's way onto the nodes: one command on many of them, and their logs."""
