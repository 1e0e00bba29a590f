"""Compares what roles declare with what hosts have, and applies the difference with pyinfra."""
