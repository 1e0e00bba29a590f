# Workstation GPUs of several types, and a large NAS on a private network. A site like this
# often runs Kubernetes; rackwright schedules the same machines with Slurm.
version: 1
name: prism
os: debian-13

nodes:
  - names: master
    roles: [head, login]
    address: 10.40.0.1
  - names: render[1-6]
    roles: [compute]
    address: 10.40.0.[11-16]
    cpus: {sockets: 2, cores_per_socket: 16, threads_per_core: 2}
    memory: 256 GiB
    gpus: {model: rtx-3090, count: 4}
  - names: train[1-2]
    roles: [compute]
    address: 10.40.0.[21-22]
    cpus: {sockets: 2, cores_per_socket: 32, threads_per_core: 2}
    memory: 512 GiB
    gpus:
      - {model: rtx-a6000, count: 4}
      - {model: rtx-4090, count: 2}

partitions:
  gpu: {default: true, default_time: 12h, max_time: 7d}

mounts:
  /home: {type: nfs, server: master}
  /nas: {type: nfs, server: nas.example.org, export: /volume1/lab, options: [nconnect=8]}

registry:
  node: master                  # buildah push master:5000/ada/image
  cache: {}                     # and Docker Hub, cached, on port 5001

containers:
  build: true
  docker: true

users:
  ada: {uid: 2001, groups: [graphics]}
  grace: {uid: 2002, groups: [graphics]}

monitoring:
  grafana: {}                   # rackwright secrets set grafana_password
  alerts: {discord: true}       # rackwright secrets set discord_webhook

access:
  file_browser_port: 9443       # the NAS on the web, as whoever signs in

packages:
  repositories:
    backports: {url: "https://deb.debian.org/debian", suite: trixie-backports, components: [main]}
