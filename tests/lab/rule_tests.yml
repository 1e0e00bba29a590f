# For `promtool test rules`, with the default thresholds.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a dead node is one incident until Slurm has it back
    interval: 1m
    input_series:
      - {series: 'up{job="node",node="a"}', values: 1 0x9 1x10}
      - {series: 'up{job="node",node="b"}', values: 1 0 1x18}
      - {series: 'slurm_node_responds{node="a"}', values: 1x5 0x8 1x5}
      - {series: 'slurm_node_in_service{node="a"}', values: 1x5 0x8 1x5}
      - {series: 'node_systemd_unit_state{node="a",name="slurmd.service",state="active"}',
         values: 1 stale _x9 0x3 1x5}
    alert_rule_test:
      - &down
        eval_time: 3m
        alertname: NodeDown
        exp_alerts: [{exp_labels: {node: a}, exp_annotations: {summary: a does not answer}}]
      - {<<: *down, eval_time: 14m}
      - {eval_time: 10m, alertname: NodeDrained}
      - {eval_time: 14m, alertname: DaemonDown}
      - {eval_time: 15m, alertname: NodeDown}

  - name: a lost GPU is told as the drain, and by itself only where there is none
    interval: 1m
    input_series:
      - {series: 'gpu_expected{node="a"}', values: 2x20}
      - {series: 'gpu_found{node="a"}', values: 2 1x19}
      - {series: 'gpu_expected{node="b"}', values: 2x20}
      - {series: 'gpu_found{node="b"}', values: 2 1x19}
      - {series: 'slurm_node_in_service{node="a"}', values: 1 1 0x5 stale 0x12}
      - {series: 'slurm_node_state{node="a",state="idle+drain",reason="GPU 2 is lost"}', values: 1x20}
    alert_rule_test:
      - &drained
        eval_time: 4m
        alertname: NodeDrained
        exp_alerts:
          - {exp_labels: {node: a}, exp_annotations: {summary: "a takes no jobs: GPU 2 is lost"}}
      - {<<: *drained, eval_time: 9m}
      - eval_time: 12m
        alertname: GpuLost
        exp_alerts:
          - {exp_labels: {node: b}, exp_annotations: {summary: b has lost 1 of its GPUs}}

  - name: a dead slurmd is not told again when Slurm notices
    interval: 1m
    input_series:
      - {series: 'node_systemd_unit_state{node="a",name="slurmd.service",state="active"}', values: 0x15}
      - {series: 'slurm_node_responds{node="a"}', values: 1x4 0x10}
      - {series: 'slurm_node_in_service{node="a"}', values: 1x4 0x10}
      - {series: 'node_textfile_mtime_seconds{node="head"}', values: 0x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: DaemonDown
        exp_alerts:
          - exp_labels: {node: a, name: slurmd.service}
            exp_annotations: {summary: slurmd.service is not running on a}
      - {eval_time: 12m, alertname: NodeDown}
      - {eval_time: 12m, alertname: NodeDrained}
      - eval_time: 14m
        alertname: MetricsStale
        exp_alerts:
          - exp_labels: {node: head}
            exp_annotations: {summary: the Slurm or GPU metrics of head have stopped}

  - name: heat and storage do not flap at the threshold
    interval: 1m
    input_series:
      - {series: 'gpu_card{node="a",uuid="u",bus="4e"}', values: 1x9}
      - {series: 'gpu_temperature_celsius{node="a",uuid="u"}', values: 86 90 90 90 85 85 80}
      - {series: 'node_filesystem_size_bytes{node="a",mountpoint="/home",fstype="nfs4"}', values: 100x9}
      - {series: 'node_filesystem_avail_bytes{node="a",mountpoint="/home",fstype="nfs4"}', values: 11 5 5 5 11 11 20}
      - {series: 'node_filesystem_size_bytes{node="b",mountpoint="/home",fstype="nfs4"}', values: 100x9}
      - {series: 'node_filesystem_avail_bytes{node="b",mountpoint="/home",fstype="nfs4"}', values: 11 5 5 5 11 11 20}
      - {series: 'node_filesystem_size_bytes{node="b",mountpoint="/",fstype="xfs"}', values: 100x9}
      - {series: 'node_filesystem_avail_bytes{node="b",mountpoint="/",fstype="xfs"}', values: 1x5 50}
    alert_rule_test:
      - {eval_time: 2m, alertname: GpuHot}
      - eval_time: 5m
        alertname: GpuHot
        exp_alerts:
          - {exp_labels: {node: a, bus: 4e}, exp_annotations: {summary: GPU 4e of a is at 85 °C}}
      - eval_time: 5m
        alertname: StorageFilling
        exp_alerts:
          - {exp_labels: {mountpoint: /home}, exp_annotations: {summary: /home is 89% full}}
          - {exp_labels: {node: b, mountpoint: /}, exp_annotations: {summary: / on b is 99% full}}
      - {eval_time: 6m, alertname: GpuHot}
      - {eval_time: 6m, alertname: StorageFilling}

  - name: a GPU is idle only after a whole hour in one job
    interval: 1m
    input_series:
      - {series: 'gpu_utilization_percent{node="a",uuid="idle"}', values: 0x80}
      - {series: 'gpu_utilization_percent{node="a",uuid="bursts"}', values: 0x29 90 0x50}
      - {series: 'gpu_utilization_percent{node="a",uuid="new"}', values: 0x80}
      - {series: 'gpu_job{node="a",uuid="idle",job_id="7",user="ada"}', values: 1x70 stale}
      - {series: 'gpu_job{node="a",uuid="bursts",job_id="7",user="ada"}', values: 1x70 stale}
      - {series: 'gpu_job{node="a",uuid="new",job_id="8",user="lin"}', values: _x40 1x40}
    alert_rule_test:
      - {eval_time: 55m, alertname: GpuHeldIdle}
      - eval_time: 65m
        alertname: GpuHeldIdle
        exp_alerts:
          - exp_labels: {node: a, job_id: "7", user: ada}
            exp_annotations: {summary: job 7 of ada leaves 1 GPU(s) of a idle}
      - {eval_time: 72m, alertname: GpuHeldIdle}
