"""One subsystem in each folder: its settings, what it declares, and its checks."""
