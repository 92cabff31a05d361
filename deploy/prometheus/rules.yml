# What ntlstream cannot say for itself: that it is dead, or that its notices do not get out.
# Anomalies and health alerts come through its channels. docs/runbook.md says what to do.
groups:
  - name: ntlstream
    rules:
      - alert: NtlstreamDown
        expr: absent(up{job="ntlstream"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No ntlstream answers Prometheus, so no plant may be watched.

      - alert: NtlstreamInstanceDown
        expr: up{job="ntlstream"} == 0 and on (job) up{job="ntlstream"} == 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."

      - alert: NtlstreamPlantGone
        # Only a plant that ran counts: a file that does not load goes by the file's name meanwhile.
        expr: |
          group by (plant) (last_over_time(ntlstream_rows_total{status="ok"}[7d]))
            unless on (plant) ntlstream_watching
            and on () up{job="ntlstream"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No ntlstream runs {{ $labels.plant }} any more."

      - alert: NtlstreamNotWatching
        expr: |
          max by (plant) (ntlstream_watching) == 0
            unless on (plant) ntlstream_status{status=~"no_model|failed|starting|unowned"} == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.plant }} has not been watched for 15 minutes."

      - alert: NtlstreamNoModel
        expr: max by (plant) (ntlstream_status{status="no_model"}) == 1
        for: 26h # `training.min_history` is a day
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plant }} is recorded but not watched, as it has no model yet."

      - alert: NtlstreamCannotNotify
        expr: max by (plant, channel) (ntlstream_channel_failing) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Alerts of {{ $labels.plant }} do not get through to {{ $labels.channel }}."

      - alert: NtlstreamRestarting
        expr: changes(process_start_time_seconds{job="ntlstream"}[30m]) >= 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has started {{ $value }} times in 30 minutes."

  - name: ntlstream-fleet
    rules:
      - alert: NtlstreamPlantNotRunning
        # To a worker that is cut off, the others' plants look unowned.
        expr: |
          max by (plant) (ntlstream_status{status=~"failed|starting|unowned"}) == 1
            unless on (plant) ntlstream_watching == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No worker can run {{ $labels.plant }}, so it is not watched."

      - alert: NtlstreamPlantOwnedTwice
        expr: sum by (plant) (ntlstream_owned) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workers own {{ $labels.plant }}, and each notifies."

      - alert: NtlstreamPlantRestarting
        expr: sum by (plant) (increase(ntlstream_plant_failures_total[30m])) >= 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plant }} keeps failing and being started again."

      - alert: NtlstreamSettingsBroken
        expr: max by (plant) (ntlstream_settings_broken) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The file of {{ $labels.plant }} does not load."

      - alert: NtlstreamCopyFailing
        expr: |
          max by (plant) (ntlstream_copy_failing) == 1
            or max by (plant) (ntlstream_copy_age_seconds) > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The state of {{ $labels.plant }} is not being copied to the shared folder."

      - alert: NtlstreamOutOfGroup
        expr: ntlstream_group_member == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Kafka does not count {{ $labels.instance }} among the workers."
