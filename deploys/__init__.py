"""The roles, in order. Each file beside this one is an entry point for plain pyinfra."""

FOUNDATION = ("repositories", "base", "accounts", "infiniband")
STORAGE = ("nfs_server", "mounts", "folders", "scratch")
GPUS = ("nvidia", "gpus")
SLURM = ("munge", "slurm", "slurmdbd", "slurmctld", "gres", "health", "slurmd")
SOFTWARE = ("containers", "enroot", "registry", "software", "burn_in")

SITE = (*FOUNDATION, *STORAGE, *GPUS, *SLURM, *SOFTWARE)
