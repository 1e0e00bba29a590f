- record: filesystem_used_percent
  expr: >
    100 * (1 - node_filesystem_avail_bytes{fstype!~"tmpfs|squashfs|overlay|.*squashfuse.*"}
    / node_filesystem_size_bytes)
# A node has one incident at a time: the first of these to fire keeps the others quiet.
- record: node_incident
  expr: >
    max by (node, incident) (label_replace(
      ALERTS{alertstate="firing", alertname=~"NodeDown|NodeDrained|GpuLost"}
      or ALERTS{alertstate="firing", alertname="DaemonDown", name=~"(<job_daemons>).service"},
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
    summary: "the <scheduler> or GPU metrics of {{ $labels.node }} have stopped"

# Every node sees a shared file system, so that one has no node.
- record: storage_used_percent
  expr: >
    max by (mountpoint) (filesystem_used_percent{fstype=~"nfs.*|.*ceph.*"})
    or max by (node, mountpoint) (filesystem_used_percent{fstype!~"nfs.*|.*ceph.*"})
# It ends only 3 points below where it starts, so that it does not come and go.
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
