- record: gpu_job_utilization_percent
  expr: gpu_job * on (node, uuid) group_left () max by (node, uuid) (gpu_utilization_percent)

# Later than the drain that the health check should cause.
- alert: GpuLost
  expr: >
    max by (node) (gpu_expected - gpu_found) > 0
    unless on (node) node_incident{incident!="GpuLost"}
  for: <longer>
  annotations:
    summary: "{{ $labels.node }} has lost {{ $value }} of its GPUs"

# It ends only 5 degrees below where it starts, so that it does not come and go.
- alert: GpuHot
  expr: >
    max by (node, bus) (gpu_card * on (node, uuid) group_left () max by (node, uuid) (
      gpu_temperature_celsius > <hot>
      or gpu_temperature_celsius > <hot> - 5
      and on (node, uuid) (gpu_card and on (node, bus) ALERTS{alertname="GpuHot", alertstate="firing"})))
  for: <delay>
  annotations:
    summary: "GPU {{ $labels.bus }} of {{ $labels.node }} is at {{ $value }} °C"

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
