global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: ntlstream # the rules and the dashboard go by this name
    authorization: {credentials_file: /tmp/token}
    static_configs: [{targets: ["ntlstream:8642"]}]
