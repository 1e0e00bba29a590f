# Everything that differs between distributions. Roles ask for packages and services by the
# names on the left.
debian-12: &debian
  id: debian
  version: "12"
  codename: bookworm
  slurm: "22.05"
  package_manager: apt
  repository_packages: []
  time_pool: 2.debian.pool.ntp.org
  chrony_config: /etc/chrony/chrony.conf
  services: {chrony: chrony, sshd: ssh}
  packages: &debian-packages
    ceph-client: [ceph-common]
    chrony: [chrony]
    mariadb: [mariadb-server]
    munge: [munge]
    nfs-client: [nfs-common]
    nfs-server: [nfs-kernel-server]
    slurm-client: [slurm-client, libpmix-dev]  # this Slurm opens PMIx by its development name
    slurmctld: [slurmctld]
    slurmd: [slurmd, dbus]
    slurmdbd: [slurmdbd]
    sudo: [sudo]
  mariadb_config_folder: /etc/mysql/mariadb.conf.d

debian-13:
  <<: *debian
  version: "13"
  codename: trixie
  slurm: "24.11"
  packages:
    <<: *debian-packages
    slurm-client: [slurm-client]

ubuntu-22.04: &ubuntu
  <<: *debian
  id: ubuntu
  version: "22.04"
  codename: jammy
  slurm: "21.08"
  time_pool: ntp.ubuntu.com

ubuntu-24.04:
  <<: *ubuntu
  version: "24.04"
  codename: noble
  slurm: "23.11"

rocky-9:
  id: rocky
  version: "9"
  codename: blue-onyx
  slurm: "22.05"
  package_manager: dnf
  repository_packages: [epel-release]
  time_pool: 2.rocky.pool.ntp.org
  chrony_config: /etc/chrony.conf
  services: {chrony: chronyd, sshd: sshd}
  packages:
    ceph-client: [ceph-common]
    chrony: [chrony]
    mariadb: [mariadb-server]
    munge: [munge]
    nfs-client: [nfs-utils]
    nfs-server: [nfs-utils]
    slurm-client: [slurm]
    slurmctld: [slurm-slurmctld]
    slurmd: [slurm-slurmd, dbus]
    slurmdbd: [slurm-slurmdbd]
    sudo: [sudo]
  mariadb_config_folder: /etc/my.cnf.d
