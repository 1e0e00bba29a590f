"""The roles, in order. Each file beside this one is an entry point for plain pyinfra."""

# selinux comes before accounts, which makes homes that need its labels.
FOUNDATION = ("repositories", "base", "selinux", "accounts", "ldap", "infiniband")
ACCESS = ("gateway", "logins", "firewall")
STORAGE = ("nfs_server", "mounts", "folders", "scratch")
GPUS = ("nvidia", "gpus")
SLURM = (
    *("munge", "slurm", "slurmdbd", "slurmctld", "gres", "health", "slurmd"),
    *("policy", "reservations", "job_reports"),
)
KUBERNETES = ("containerd", "kubernetes", "kubernetes_users")
SOFTWARE = ("containers", "enroot", "registry", "software", "burn_in")
MONITORING = ("exporters", "prometheus", "alerts", "grafana", "logs")
SIZING = ("sizing",)
MACHINES = ("machines", "bmc")
RECOVERY = ("backup", "repair")
RESEARCHERS = ("guide", "mail", "file_browser", "portal")

SITE = (
    *(*FOUNDATION, *ACCESS, *STORAGE, *GPUS, *SLURM, *KUBERNETES),
    *(*SOFTWARE, *MONITORING, *SIZING, *MACHINES, *RECOVERY, *RESEARCHERS),
)
