# Workstation GPUs of several types under Kubernetes, and a large NAS on a private network.
# Researchers run `kjob submit job.yaml` on master. A group without `scheduler:` would be Slurm's.
version: 1
name: prism
os: debian-13

nodes:
  - names: master
    roles: [head, login]
    address: 10.40.0.1
  - names: render[1-6]
    scheduler: kubernetes
    address: 10.40.0.[11-16]
    cpus: {sockets: 2, cores_per_socket: 16, threads_per_core: 2}
    memory: 256 GiB
    gpus: {model: rtx-3090, count: 4}
  - names: train[1-2]
    scheduler: kubernetes
    address: 10.40.0.[21-22]
    cpus: {sockets: 2, cores_per_socket: 32, threads_per_core: 2}
    memory: 512 GiB
    gpus: {model: rtx-a6000, count: 6}

kubernetes:
  version: "1.34"

policy:
  guaranteed_gpus: 4            # each user's quota; beyond it, a job borrows idle GPUs

mounts:
  /home: {type: nfs, server: master}
  /nas: {type: nfs, server: nas.example.org, export: /volume1/lab, options: [nconnect=8]}

registry:
  node: master                  # buildah push master:5000/ada/image
  cache: {max_size: 200 GiB}    # and Docker Hub, cached, on port 5001

containers:
  build: true

shared_folders:
  /nas/datasets: {group: graphics, public: true}

users:
  ada: {uid: 2001, groups: [graphics]}
  grace: {uid: 2002, groups: [graphics]}

monitoring:
  grafana: {}                   # rackwright secrets set grafana_password
  alerts: {discord: true}       # rackwright secrets set discord_webhook

access:
  file_browser_port: 9443       # the NAS on the web, as whoever signs in
  firewall: {open_ports: [9443]}
  job_logins_only: true         # users reach the GPUs only through pods

packages:
  repositories:
    backports: {url: "https://deb.debian.org/debian", suite: trixie-backports, components: [main]}
