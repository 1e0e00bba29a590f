"""Runs the roles' testinfra checks against a live cluster."""
