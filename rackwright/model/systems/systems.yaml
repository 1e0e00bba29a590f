# Everything that differs between distributions. Roles ask for packages and services by the
# names on the left. An empty list of packages means that the system has none.
# What each system offers of NVIDIA's driver is in nvidia.yaml.
debian-12: &debian
  id: debian
  version: "12"
  codename: bookworm
  vagrant_box: debian/bookworm64
  # The release of the system's own Slurm, and what `check` warns of if a cluster uses that.
  slurm: "22.05"
  slurm_flaw: ""
  # The presets of slurm.packages.
  slurm_builds:
    schedmd:
      packages:
        slurm-client: [slurm-smd-client, libpmix-dev]  # nothing depends on the PMIx that it opens
        slurmctld: [slurm-smd-slurmctld]
        slurmd: [slurm-smd-slurmd]
        slurmdbd: [slurm-smd-slurmdbd]
        slurm-pam: [slurm-smd-libpam-slurm-adopt]
        slurm-torque: [slurm-smd-torque]
  # The version of the package cuda-toolkit, and where it lands.
  cuda: "11.8"
  cuda_folder: /usr
  package_manager: apt
  package_format: deb
  # Packages that add repositories, and the URLs of those that no repository has.
  repository_packages: []
  repository_package_urls: {}
  # The names that CRB may have. The node keeps it disabled, and EPEL's packages need it.
  builder_repositories: []
  # By package: a repository that the site has to add.
  extra_repositories: {}
  non_free_components: [contrib, non-free, non-free-firmware]
  time_pool: 2.debian.pool.ntp.org
  chrony_config: /etc/chrony/chrony.conf
  mariadb_config_folder: /etc/mysql/mariadb.conf.d
  certificates: {folder: /usr/local/share/ca-certificates, update: update-ca-certificates,
                 bundle: /etc/ssl/certs/ca-certificates.crt}
  update_initramfs: [update-initramfs, -u, -k, all]
  # Only GNU's stat can bypass the cache, which would answer for a dead file server.
  gnu_stat: stat
  mpi_folder: /usr/bin
  # With dnf: the part of the kernel, as in kernel-PART, that has the modules for Docker's rules.
  docker_kernel_part: ""
  has_apparmor: true
  restricts_user_namespaces: false
  # Before 2.10, SSSD insists on 0600. From then on, it sets the mode and the group at each start.
  sssd_config_mode: 0600
  sssd_config_group: root
  # The command that makes PAM ask SSSD, where SSSD's packages do not see to that.
  enable_sssd_in_pam: []
  node_exporter_web_flag: --web.config.file
  alertmanager_knows_discord: true
  services: {chrony: chrony, sshd: ssh}
  # By package: others that cannot be installed beside it.
  conflicts: {}
  # In the lists for Slurm's parts, Slurm's own package comes first.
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
    slurm-pam: [libpam-slurm-adopt]
    slurm-torque: [slurm-wlm-torque]
    user-slices: [libpam-systemd, dbus]
    sssd: [sssd-ldap, libnss-sss, libpam-sss, ca-certificates]
    slurm-nvml: []  # the plugin's package asks for a build of Slurm that has been superseded
    cuda-toolkit: [nvidia-cuda-toolkit]
    enroot-needs: [curl, gawk, jq, parallel, squashfs-tools, zstd, bsdmainutils, libcap2-bin,
                   ca-certificates, squashfuse, fuse-overlayfs]  # these two mount an image file
    buildah: &buildah [buildah, crun, netavark, uidmap, fuse-overlayfs]
    docker: &docker [docker.io, rootlesskit, slirp4netns, uidmap, iptables, fuse-overlayfs]
    registry: [docker-registry]
    lmod: [lmod]
    python-venv: [python3-venv]
    mpi: [openmpi-bin, libopenmpi-dev, gcc, libc6-dev, netpipe-openmpi]
    node-exporter: [prometheus-node-exporter, dbus]
    alertmanager: [prometheus-alertmanager, ca-certificates]
    file-browser: []
    pod-runtime: []  # before 1.7, containerd takes no devices by CDI
    rdma: [rdma-core, ibverbs-providers, ibverbs-utils, infiniband-diags]

debian-13:
  <<: *debian
  version: "13"
  codename: trixie
  vagrant_box: debian/trixie64
  slurm: "24.11"
  cuda: "12.4"
  sssd_config_mode: 0640
  extra_repositories:
    file-browser: {description: trixie-backports, keyword: trixie-backports}
  packages: &debian-13-packages
    <<: *debian-packages
    slurm-client: [slurm-client]
    slurm-nvml: [slurm-wlm-nvml-plugin]
    pod-runtime: &pod-runtime [containerd, containernetworking-plugins, nftables, apparmor]
    file-browser: &cockpit [cockpit-ws, cockpit-system, cockpit-files]
    docker: [docker.io, docker-cli, rootlesskit, slirp4netns, uidmap, iptables, fuse-overlayfs]

ubuntu-22.04: &ubuntu
  <<: *debian
  id: ubuntu
  version: "22.04"
  codename: jammy
  vagrant_box: bento/ubuntu-22.04
  slurm: "21.08"
  cuda: "11.5"
  non_free_components: []
  time_pool: ntp.ubuntu.com
  node_exporter_web_flag: --web.config
  alertmanager_knows_discord: false
  # Before 26.04, Ubuntu's docker.io lacks the script that starts a rootless Docker.
  extra_repositories:
    docker: {description: "https://download.docker.com/linux/ubuntu", keyword: docker}
  conflicts: {docker: [docker.io, containerd]}
  packages: &ubuntu-packages
    <<: *debian-packages
    pod-runtime: *pod-runtime
    buildah: [buildah, crun, uidmap, fuse-overlayfs]  # it has no netavark
    docker: [docker-ce, docker-ce-rootless-extras, slirp4netns, uidmap, iptables, fuse-overlayfs]

ubuntu-24.04: &ubuntu-24
  <<: *ubuntu
  version: "24.04"
  codename: noble
  vagrant_box: bento/ubuntu-24.04
  slurm: "23.11"
  cuda: "12.0"
  restricts_user_namespaces: true
  node_exporter_web_flag: --web.config.file
  alertmanager_knows_discord: true
  packages:
    <<: *ubuntu-packages
    buildah: *buildah
    mpi: [openmpi-bin, libopenmpi-dev, gcc, libc6-dev]  # this release has no NetPIPE

ubuntu-26.04:
  <<: *ubuntu-24
  version: "26.04"
  codename: resolute
  vagrant_box: bento/ubuntu-26.04
  slurm: "25.11"
  cuda: "13.1"
  cuda_folder: /usr/local/cuda-13.1
  gnu_stat: gnustat  # its stat is the Rust one
  sssd_config_mode: 0640
  sssd_config_group: sssd
  extra_repositories: {}
  conflicts: {docker: [docker-ce, containerd.io]}
  packages:
    <<: *debian-13-packages
    cuda-toolkit: [cuda-toolkit-13-1]
    docker: *docker  # Ubuntu does not split docker-cli off

rocky-9: &rocky
  id: rocky
  version: "9"
  codename: blue-onyx
  vagrant_box: bento/rockylinux-9
  slurm: "22.05"
  slurm_flaw: EPEL 9 keeps Slurm at 22.05.9, which lacks the security fixes of 22.05.10 and later
  slurm_builds:
    # SchedMD's own slurm.spec gives the names that EPEL uses.
    schedmd: &schedmd-rpms
      packages:
        slurm-client: [slurm]
        slurmctld: [slurm-slurmctld]
        slurmd: [slurm-slurmd]
        slurmdbd: [slurm-slurmdbd]
        slurm-pam: [slurm-pam_slurm]
        slurm-torque: [slurm-torque]
    openhpc:
      repository_packages: [ohpc-release]
      packages:
        slurm-client: [slurm-ohpc]
        slurmctld: [slurm-slurmctld-ohpc]
        slurmd: [slurm-slurmd-ohpc]
        slurmdbd: [slurm-slurmdbd-ohpc]
        slurm-pam: [slurm-pam_slurm-ohpc]
        slurm-torque: [slurm-torque-ohpc]
  cuda: ""
  cuda_folder: ""
  package_manager: dnf
  package_format: rpm
  repository_packages: [epel-release]
  repository_package_urls: &el9-urls
    ohpc-release:
      "https://repos.openhpc.community/OpenHPC/3/EL_9/{arch}/ohpc-release-3-1.el9.{arch}.rpm"
  builder_repositories: [crb]
  extra_repositories:
    docker: {description: "https://download.docker.com/linux/rhel", keyword: docker}
    ceph-client: &ceph {description: "a repository of Ceph's packages, such as the CentOS Storage SIG's", keyword: ceph}
    ceph-fuse: *ceph
    # EPEL may still have only old releases, under the names golang-github-prometheus*.
    prometheus:
      description: "a repository with Fedora's packages of it and of alertmanager, if EPEL has none"
      keyword: prometheus
  non_free_components: []
  time_pool: 2.rocky.pool.ntp.org
  chrony_config: /etc/chrony.conf
  mariadb_config_folder: /etc/my.cnf.d
  certificates: &rocky-certificates
    folder: /etc/pki/ca-trust/source/anchors
    update: update-ca-trust
    bundle: /etc/pki/tls/certs/ca-bundle.crt
  update_initramfs: [dracut, --force, --regenerate-all]
  gnu_stat: stat
  mpi_folder: /usr/lib64/openmpi/bin
  docker_kernel_part: ""
  has_apparmor: false
  restricts_user_namespaces: false
  sssd_config_mode: 0600
  sssd_config_group: root
  enable_sssd_in_pam: [authselect, select, sssd, --force]
  node_exporter_web_flag: --web.config.file
  alertmanager_knows_discord: true
  services: {chrony: chronyd, sshd: sshd}
  conflicts: {docker: [podman-docker]}
  packages: &rocky-packages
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
    slurm-pam: [slurm-pam_slurm]
    slurm-torque: [slurm-torque]
    user-slices: [systemd-pam]
    sssd: [sssd-ldap, sssd-client, authselect]
    xauth: [xorg-x11-xauth]
    openssh-client: [openssh-clients]
    slurm-nvml: []
    cuda-toolkit: []
    enroot-needs: [gawk, jq, parallel, squashfs-tools, tar, zstd, libcap, squashfuse,
                   fuse-overlayfs]
    buildah: [buildah, crun, netavark, fuse-overlayfs]
    docker: [docker-ce, docker-ce-rootless-extras, slirp4netns, fuse-overlayfs]
    registry: []
    pod-runtime: []
    python3-yaml: [python3-pyyaml]
    lmod: [Lmod]
    python-venv: [python3]
    procps: [procps-ng]
    # These are Fedora's names. Its units and programs are called as Debian's are.
    node-exporter: [node-exporter, dbus]
    alertmanager: [alertmanager, ca-certificates]
    mpi: [openmpi, openmpi-devel, gcc]
    file-browser: *cockpit
    rdma: [rdma-core, libibverbs-utils, infiniband-diags]

# The same as rocky-9 with `slurm.packages: openhpc`, but for its Lmod.
rocky-9-openhpc:
  <<: *rocky
  with_slurm: openhpc
  packages: {<<: *rocky-packages, lmod: [lmod-ohpc]}

rocky-10:
  <<: *rocky
  version: "10"
  codename: red-quartz
  vagrant_box: bento/rockylinux-10
  slurm: "26.05"
  slurm_flaw: ""
  slurm_builds: {schedmd: *schedmd-rpms}
  repository_package_urls: {}
  certificates:
    <<: *rocky-certificates
    bundle: /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem
  docker_kernel_part: modules-extra
  sssd_config_mode: 0640
  sssd_config_group: sssd

alma-9:
  <<: *rocky
  id: almalinux
  codename: ""
  vagrant_box: bento/almalinux-9
  time_pool: 2.almalinux.pool.ntp.org

rhel-9:
  <<: *rocky
  id: rhel
  codename: plow
  vagrant_box: generic/rhel9
  time_pool: 2.rhel.pool.ntp.org
  repository_package_urls:
    <<: *el9-urls
    epel-release: https://dl.fedoraproject.org/pub/epel/epel-release-latest-9.noarch.rpm
  builder_repositories:
    - codeready-builder-for-rhel-9-x86_64-rpms
    - codeready-builder-for-rhel-9-aarch64-rpms
    - codeready-builder-for-rhel-9-rhui-rpms  # on a cloud's images
