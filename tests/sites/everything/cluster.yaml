# Turns on what no example does, so that every role has something to declare.
name: everything
os: debian-13

nodes:
  - {names: head, roles: [head], address: 192.0.2.1}
  - {names: spare, roles: [backup-head], address: 192.0.2.2}
  - {names: login, roles: [login, gateway], address: 192.0.2.3}
  - {names: gate, roles: [gateway], address: 192.0.2.4}
  - {names: store, roles: [login], address: 192.0.2.5, os: rocky-10, slurm_version: "24.11"}
  - names: hgx1
    address: 192.0.2.11
    bmc: {address: 192.0.2.111, protocol: redfish, user: admin, system: System_0}
    cpus: 64
    memory: 1 TiB
    gpus: {model: a100-sxm4-80gb, count: 8}
    infiniband: {address: 198.51.100.11}
    scratch_disks: [/dev/nvme1n1]
  - names: mig1
    address: 192.0.2.12
    cpus: 32
    memory: 256 GiB
    gpus: {model: a100-sxm4-40gb, count: 1, mig: [3g.20gb, 3g.20gb]}
  - {names: cpu1, address: 192.0.2.13, cpus: 32, memory: 256 GiB}
  - names: pod1
    scheduler: kubernetes
    address: 192.0.2.21
    cpus: 32
    memory: 256 GiB
    gpus: {model: rtx-3090, count: 4}

kubernetes: {version: "1.34"}
slurm: {state_folder: /nas/slurm}
policy: {guaranteed_gpus: 2}

mounts:
  /home: {type: nfs, server: store}
  /nas: {type: nfs, server: nas.example.org, export: /volume1}
  /data: {type: cephfs, monitors: [203.0.113.1], client: everything, fuse: true}

backup: {to: /nas/backups}
registry: {node: head, cache: {max_size: 10 GiB}}
containers: {build: true, credentials: {nvcr.io: $oauthtoken}}
guide: {port: 8088, terms: Be kind.}
portal: {}
health: {skip: [clock], ignore_xids: [13], repair: reboot}
mail: {server: smtp.example.org, sender: cluster@example.org, login: cluster}
ldap: {servers: ["ldaps://ldap.example.org"], base: "dc=example,dc=org", groups: [students]}

monitoring:
  dcgm_exporter: true
  grafana: {public: true}
  alerts:
    email: admins@example.org
    heartbeat: true
    matrix: {server: "https://matrix.example.org", room: "!admins:example.org"}

access: {file_browser_port: 9443, job_logins_only: true, firewall: false}

packages:
  repositories:
    backports:
      os: debian-13
      url: https://deb.debian.org/debian
      suite: trixie-backports
      components: [main]
    slurm: {os: rocky-10, url: "https://packages.example.org/el10", unsigned: true}

admins:
  ops: {uid: 1900}
users:
  ada: {uid: 2001, email: ada@example.org}
