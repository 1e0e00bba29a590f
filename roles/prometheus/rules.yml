groups:
  - name: rackwright
    rules:
      - record: gpu_job_utilization_percent
        expr: gpu_job * on (node, uuid) group_left () max by (node, uuid) (gpu_utilization_percent)
      - record: filesystem_used_percent
        expr: >
          100 * (1 - node_filesystem_avail_bytes{fstype!~"tmpfs|squashfs|overlay|.*squashfuse.*"}
          / node_filesystem_size_bytes)
      # A node has one incident at a time: the first of these to fire keeps the others quiet.
      - record: node_incident
        expr: >
          max by (node, incident) (label_replace(
            ALERTS{alertstate="firing", alertname=~"NodeDown|NodeDrained|GpuLost"}
            or ALERTS{alertstate="firing", alertname="DaemonDown", name="slurmd.service"},
            "incident", "$1", "alertname", "(.*)"))

      # last_over_time bridges a restart of the head's exporter.
      - alert: NodeDown
        expr: >
          max by (node) (up{job="node"} == 0 or last_over_time(slurm_node_responds[2m]) == 0)
          unless on (node) node_incident{incident!="NodeDown"}
        for: <delay>
        annotations:
          summary: "{{ $labels.node }} does not answer"

      # The reason is no label: a new one would make a new incident.
      - alert: NodeDrained
        expr: >
          max by (node) (slurm_node_in_service == 0
            or last_over_time(slurm_node_in_service[2m]) == 0)
          unless on (node) node_incident{incident!="NodeDrained"}
          unless on (node) ALERTS{alertname="NodeDown", alertstate="firing"}
        for: <delay>
        annotations:
          summary: >-
            {{ $labels.node }} takes no jobs
            {{- range printf "topk(1, slurm_node_state{node='%s'})" $labels.node | query -}}
            : {{ or .Labels.reason .Labels.state }}{{ end }}

      # Later than the drain that the health check should cause.
      - alert: GpuLost
        expr: >
          max by (node) (gpu_expected - gpu_found) > 0
          unless on (node) node_incident{incident!="GpuLost"}
        for: <longer>
        annotations:
          summary: "{{ $labels.node }} has lost {{ $value }} of its GPUs"

      - alert: DaemonDown
        expr: >
          max by (node, name) (node_systemd_unit_state{state="active"}) == 0
          unless on (node) node_incident{incident!="DaemonDown"}
        for: <delay>
        annotations:
          summary: "{{ $labels.name }} is not running on {{ $labels.node }}"

      - alert: MetricsStale
        expr: max by (node) (time() - node_textfile_mtime_seconds) > 600
          unless on (node) ALERTS{alertname="DaemonDown"}
        for: <delay>
        annotations:
          summary: "the Slurm or GPU metrics of {{ $labels.node }} have stopped"

      # These two end only some way below where they start.
      - alert: GpuHot
        expr: >
          max by (node, bus) (gpu_card * on (node, uuid) group_left () max by (node, uuid) (
            gpu_temperature_celsius > <hot>
            or gpu_temperature_celsius > <hot> - 5
            and on (node, uuid) (gpu_card and on (node, bus) ALERTS{alertname="GpuHot", alertstate="firing"})))
        for: <delay>
        annotations:
          summary: "GPU {{ $labels.bus }} of {{ $labels.node }} is at {{ $value }} °C"

      # Every node sees a shared file system, so that one has no node.
      - record: storage_used_percent
        expr: >
          max by (mountpoint) (filesystem_used_percent{fstype=~"nfs.*|.*ceph.*"})
          or max by (node, mountpoint) (filesystem_used_percent{fstype!~"nfs.*|.*ceph.*"})
      - alert: StorageFilling
        expr: >
          storage_used_percent > <full>
          or storage_used_percent > <full> - 3
          and on (node, mountpoint) ALERTS{alertname="StorageFilling", alertstate="firing"}
        for: <delay>
        annotations:
          summary: >-
            {{ $labels.mountpoint }}{{ with $labels.node }} on {{ . }}{{ end }}
            is {{ printf "%.0f" $value }}% full

      - alert: GpuHeldIdle
        expr: >
          count by (node, job_id, user) (
            max_over_time(gpu_job_utilization_percent[<idle>]) < 5
            and gpu_job_utilization_percent offset <idle>
            and gpu_job_utilization_percent)
        annotations:
          summary: >-
            job {{ $labels.job_id }} of {{ $labels.user }} leaves {{ $value }} GPU(s)
            of {{ $labels.node }} idle

      - alert: Heartbeat
        expr: vector(1)
