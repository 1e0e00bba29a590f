"""The roles, in order. Each file beside this one is an entry point for plain pyinfra."""

FOUNDATION = ("base", "accounts")
STORAGE = ("nfs_server", "mounts", "scratch")
SLURM = ("munge", "slurm", "slurmdbd", "slurmctld", "nvidia", "gres", "slurmd")

SITE = (*FOUNDATION, *STORAGE, *SLURM)
