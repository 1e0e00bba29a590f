"""The command line. Each command imports what it needs when it runs, so `check` starts fast."""
