route:
  receiver: operators
  group_by: [plant, alertname, alert_id] # a second fault pages at once, by itself
  routes:
    - matchers: ['alertname="NtlstreamHeartbeat"'] # it always fires, and must page nobody
      receiver: dead-mans-switch
      repeat_interval: 1m
      group_interval: 1m

inhibit_rules:
  # The daemon's own alert gives the cause. Not `stalled`, whose ending a restart may lose.
  - source_matchers: ['kind=~"no_data|stale"']
    target_matchers: ['alertname="NtlstreamNotWatching"']
    equal: [plant]

# With nothing under them, alerts show only on Alertmanager's page.
receivers:
  - name: operators
  - name: dead-mans-switch
