"""Each benchmark is a program; docs/benchmarks.md has their results."""
