"""What the head remembers of each deploy. Nothing here reaches a node."""
