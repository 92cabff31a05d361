# One plant. Only `plant` and `period` are required, and `source` for `ntlstream serve`.
# docs/settings.md lists every setting, and `ntlstream init FILE` drafts this file from an export.
plant: intake
period: 10s                 # the spacing of rows; no shorter than most tags are sampled
state_dir: state            # history, models and alerts; paths are relative to this file

source:
  kafka:
    bootstrap_servers: [127.0.0.1:9092]
    topics: [intake.sensors]
    # tls: {ca_file: ca.pem}
    # sasl: {mechanism: SCRAM-SHA-512, username: ntlstream, password: "${KAFKA_PASSWORD}"}
  payload: json             # {"time": "2026-03-02T06:00:00Z", "LT101": 3.42, ...}
  lateness: 30s             # how long a row waits for readings that come out of order

files:                      # for train, backtest and replay
  timezone: UTC             # of stamps that have no offset
  # label_column: fault     # known faults, for training and a backtest's metrics; never a tag

# Every column is a tag, and these are described. `other_tags: ignore` watches only these.
# tags:
#   LT101: {unit: m, description: Wet well level, limits: [0.5, 4.8]}
#   FT201: {unit: m³/h}
#   AT301: {unit: NTU, max_age: 20m}   # sampled every quarter of an hour
#   T_AIR: {role: input}               # explains the others, and raises no alert itself

# running: {when: "P101 > 0", grace: 10m}   # stopped time is neither judged nor learned

training:
  contamination: 0.05       # at most this share of the history is taken for unlabelled faults
  retrain_every: 1d         # or never

alerts:
  budget: 1/week            # false alerts that you will put up with; it sets the sensitivity
  # settle_after: 1d        # an anomaly that lasts this long becomes a change, to be accepted

# channels:
#   ops: {type: webhook, url: "${OPS_WEBHOOK}"}

http:
  listen: 127.0.0.1:8642    # the console, the API and /metrics; the token is in state/http.token
