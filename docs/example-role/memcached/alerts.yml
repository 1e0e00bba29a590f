- alert: CacheTooSmall
  expr: max by (node) (increase(memcached_evictions_total[1h])) > 100
  for: <delay>
  annotations:
    summary: "memcached on {{ $labels.node }} keeps evicting; raise memcached.memory"
