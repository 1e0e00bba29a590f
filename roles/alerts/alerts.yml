# It always fires, so that its silence tells an outside service that the head is dead.
- alert: Heartbeat
  expr: vector(1)
