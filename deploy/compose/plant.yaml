plant: simulated-water-plant
period: 10s
state_dir: /var/lib/ntlstream

source:
  kafka:
    bootstrap_servers: ["kafka:9092"]
    topics: [water.sensors]
  lateness: 0s              # one sender, in order

training:
  min_history: 71h          # simulated_plant.py sends three normal days first
  time_limit: 1m
  retrain_every: never      # this plant is attacked eight times a day

channels:
  alertmanager: {type: alertmanager, url: "http://alertmanager:9093"}

http:
  listen: 0.0.0.0:8642      # in the container; compose.yaml publishes it on loopback
  url: http://127.0.0.1:8642
  token: "${NTLSTREAM_TOKEN}"
