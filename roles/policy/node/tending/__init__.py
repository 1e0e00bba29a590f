"""Moves waiting jobs to the QOS that they are due, and ends jobs whose grace is over."""
