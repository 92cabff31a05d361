# promtool test rules deploy/prometheus/rules_test.yml
# Each case lists all that fires, so a rule that speaks out of turn fails it too.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a restart, a takeover, a short failure and a mended file raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="ntlstream", instance="a"}', values: 1x9 0 0 1x30}
      - {series: 'process_start_time_seconds{job="ntlstream", instance="a"}', values: 0x9 stale _ 700x30}
      - {series: 'ntlstream_watching{plant="p"}', values: 1x9 stale _ 0x4 1x25}
      - {series: 'ntlstream_rows_total{plant="p", status="ok"}', values: 0+6x9 stale _ 0+6x30}
      - {series: 'ntlstream_watching{plant="typo.yaml"}', values: _x20 0 0 stale}
      - {series: 'ntlstream_owned{plant="p", instance="a"}', values: 1x12 0x28}
      - {series: 'ntlstream_owned{plant="p", instance="b"}', values: 0x10 1x30}
      - {series: 'ntlstream_status{plant="p", status="unowned"}', values: 0x11 1 1 0x28}
      - {series: 'ntlstream_channel_failing{plant="p", channel="ops"}', values: 0x20 1x5 0x15}
      - {series: 'ntlstream_plant_failures_total{plant="p"}', values: 0x20 1x20}
      - {series: 'ntlstream_settings_broken{plant="p"}', values: 0x20 1 1 0x18}
      - {series: 'ntlstream_copy_failing{plant="p"}', values: 0x20 1 1 0x18}
      - {series: 'ntlstream_copy_age_seconds{plant="p"}', values: 0+60x15 0+60x15 0+60x8}
      - {series: 'ntlstream_group_member{instance="a"}', values: 1x11 0 0 1x28}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: the only daemon dies
    interval: 1m
    input_series:
      - {series: 'up{job="ntlstream", instance="a"}', values: 1x4 0x10}
      - {series: 'ntlstream_watching{plant="p"}', values: 1x4 stale}
      - {series: 'ntlstream_rows_total{plant="p", status="ok"}', values: 1x4 stale}
    promql_expr_test:
      - &firing
        expr: count by (alertname, plant, instance) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: [{labels: '{alertname="NtlstreamDown"}', value: 1}]

  - name: nothing is scraped at all
    interval: 1m
    promql_expr_test: [*firing]

  - name: one of two daemons dies with its plant
    interval: 1m
    input_series:
      - {series: 'up{job="ntlstream", instance="a"}', values: 1x4 0x10}
      - {series: 'up{job="ntlstream", instance="b"}', values: 1x15}
      - {series: 'ntlstream_watching{plant="p", instance="a"}', values: 1x4 stale}
      - {series: 'ntlstream_rows_total{plant="p", status="ok"}', values: 1x4 stale}
      - {series: 'ntlstream_watching{plant="moved", instance="a"}', values: 1x4 stale}
      - {series: 'ntlstream_rows_total{plant="moved", status="ok"}', values: 1x4 stale}
      - {series: 'ntlstream_watching{plant="moved", instance="b"}', values: _x6 1x9}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="NtlstreamInstanceDown", instance="a"}', value: 1}
          - {labels: '{alertname="NtlstreamPlantGone", plant="p"}', value: 1}

  - name: each cause of blindness has one alert
    interval: 1m
    input_series:
      - {series: 'up{job="ntlstream", instance="a"}', values: 1x1600}
      - {series: 'ntlstream_watching{plant="blind"}', values: 0x1600}
      - {series: 'ntlstream_status{plant="blind", status="no_model"}', values: 0x1600}
      - {series: 'ntlstream_watching{plant="new"}', values: 0x1600}
      - {series: 'ntlstream_status{plant="new", status="no_model"}', values: 1x1600}
      - {series: 'ntlstream_watching{plant="failed"}', values: 0x1600}
      - {series: 'ntlstream_status{plant="failed", status="failed"}', values: 1x1600}
    promql_expr_test:
      - <<: *firing
        eval_time: 25h
        exp_samples:
          - &blind {labels: '{alertname="NtlstreamNotWatching", plant="blind"}', value: 1}
          - &failed {labels: '{alertname="NtlstreamPlantNotRunning", plant="failed"}', value: 1}
      - <<: *firing
        eval_time: 26h5m
        exp_samples: [*blind, *failed, {labels: '{alertname="NtlstreamNoModel", plant="new"}', value: 1}]

  - name: troubles that last
    interval: 1m
    input_series:
      - {series: 'up{job="ntlstream", instance="a"}', values: 1x20}
      - {series: 'process_start_time_seconds{job="ntlstream", instance="a"}', values: 0+60x20}
      - {series: 'ntlstream_channel_failing{plant="p", channel="ops"}', values: 1x20}
      - {series: 'ntlstream_plant_failures_total{plant="p"}', values: 0+1x20}
      - {series: 'ntlstream_settings_broken{plant="p"}', values: 1x20}
      - {series: 'ntlstream_copy_failing{plant="p"}', values: 1x20}
      - {series: 'ntlstream_copy_age_seconds{plant="hung"}', values: 3600+60x20}
      - {series: 'ntlstream_owned{plant="twice", instance="b"}', values: 1x20}
      - {series: 'ntlstream_owned{plant="twice", instance="c"}', values: 1x20}
      - {series: 'ntlstream_group_member{instance="a"}', values: 0x20}
      - {series: 'ntlstream_status{plant="p", status="unowned", instance="a"}', values: 1x20}
      - {series: 'ntlstream_watching{plant="p", instance="a"}', values: 0x20}
      - {series: 'ntlstream_watching{plant="p", instance="b"}', values: 1x20}
    promql_expr_test:
      - <<: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="NtlstreamRestarting", instance="a"}', value: 1}
          - {labels: '{alertname="NtlstreamCannotNotify", plant="p"}', value: 1}
          - {labels: '{alertname="NtlstreamPlantRestarting", plant="p"}', value: 1}
          - {labels: '{alertname="NtlstreamSettingsBroken", plant="p"}', value: 1}
          - {labels: '{alertname="NtlstreamCopyFailing", plant="p"}', value: 1}
          - {labels: '{alertname="NtlstreamCopyFailing", plant="hung"}', value: 1}
          - {labels: '{alertname="NtlstreamPlantOwnedTwice", plant="twice"}', value: 1}
          - {labels: '{alertname="NtlstreamOutOfGroup", instance="a"}', value: 1}
