# Rows of panels. Each query stands under its legend.
cluster:
  title: Cluster
  shows: 24h
  rows:
    - - {title: Nodes in service, type: stat, queries: {nodes: sum(slurm_node_in_service)}}
      - {title: Nodes out of service, type: stat, queries: {nodes: sum(1 - slurm_node_in_service)}}
      - {title: GPUs allocated, type: stat, queries: {GPUs: sum(slurm_gpus_allocated)}}
      - title: Allocated but idle
        type: stat
        queries: {GPUs: count(gpu_job_utilization_percent < 5) or vector(0)}
    - - title: GPUs by type
        queries:
          "{{type}} allocated": sum by (type) (slurm_gpus_allocated)
          "{{type}} in all": sum by (type) (slurm_gpus)
      - {title: Jobs, queries: {"{{state}}": sum by (state) (slurm_jobs)}}
    - - title: Mean GPU use
        unit: percent
        queries: {"{{node}}": avg by (node) (gpu_utilization_percent)}
      - title: Fullest storage
        unit: percent
        queries: {"{{node}} {{mountpoint}}": "topk(10, storage_used_percent)"}
    - - title: Nodes
        type: table
        queries: {nodes: "max by (node, state, reason) (slurm_node_state)"}

node:
  title: Node
  shows: 6h
  rows:
    - - title: GPU use
        unit: percent
        queries: {"{{uuid}}": 'gpu_utilization_percent{node="$node"}'}
      - title: GPU memory
        unit: mbytes
        queries: {"{{uuid}}": 'gpu_memory_used_mebibytes{node="$node"}'}
    - - title: GPU temperature
        unit: celsius
        queries: {"{{uuid}}": 'gpu_temperature_celsius{node="$node"}'}
      - {title: GPU power, unit: watt, queries: {"{{uuid}}": 'gpu_power_watts{node="$node"}'}}
    - - title: CPU use
        unit: percentunit
        queries: {busy: '1 - avg(rate(node_cpu_seconds_total{node="$node", mode="idle"}[5m]))'}
      - title: Memory
        unit: bytes
        queries:
          available: node_memory_MemAvailable_bytes{node="$node"}
          in all: node_memory_MemTotal_bytes{node="$node"}
      - title: Network
        unit: Bps
        queries:
          in: sum(rate(node_network_receive_bytes_total{node="$node", device!="lo"}[5m]))
          out: sum(rate(node_network_transmit_bytes_total{node="$node", device!="lo"}[5m]))
    - - title: Jobs, and their use of each GPU
        type: table
        unit: percent
        queries: {jobs: 'gpu_job_utilization_percent{node="$node"}'}
      - title: Storage
        unit: percent
        queries: {"{{mountpoint}}": 'filesystem_used_percent{node="$node"}'}

users:
  title: Use and fair share
  shows: 14d
  rows:
    - - title: GPUs held
        queries: {"{{user}}": 'sum by (user) (slurm_job_gpus{state="running"})'}
      - title: GPUs waited for
        queries: {"{{user}}": 'sum by (user) (slurm_job_gpus{state="pending"})'}
    - - title: Groups' use against their shares
        unit: percentunit
        queries:
          "{{account}} uses": slurm_share_used{user=""}
          "{{account}} is due": slurm_share_entitled{user=""}
      - title: Fair-share factor; the highest goes first
        queries: {"{{user}}": 'slurm_fair_share{user!=""}'}
    - - title: Use of the GPUs held
        unit: percent
        queries: {"{{user}}": avg by (user) (gpu_job_utilization_percent)}
      - title: Who runs what, by use of its GPUs
        type: table
        unit: percent
        queries: {jobs: "avg by (user, job_id, node) (gpu_job_utilization_percent)"}
