route:
  receiver: operators
  group_by: [plant, alertname]
  routes:
    - matchers: ['alertname="NtlstreamHeartbeat"'] # it always fires, and must page nobody
      receiver: dead-mans-switch
      repeat_interval: 1m
      group_interval: 1m

inhibit_rules:
  # The daemon's own alert gives the cause.
  - source_matchers: ['kind=~"no_data|stale|stalled|falling_behind"']
    target_matchers: ['alertname="NtlstreamNotWatching"']
    equal: [plant]

# With nothing under them, alerts show only on Alertmanager's page.
receivers:
  - name: operators
  - name: dead-mans-switch
