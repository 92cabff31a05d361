# SKAB: a water-circulation testbed. docs/detection.md says where to get it.
#   head -n 401 valve1/1.csv > normal.csv
#   ntlstream train normal.csv --config configs/skab.yaml
#   ntlstream backtest valve1/1.csv --config configs/skab.yaml --out skab
plant: skab
period: 1s
state_dir: state/skab
source:
  kafka:
    bootstrap_servers: [127.0.0.1:9092]
    topics: [skab.sensors]
files:
  time_column: datetime
  label_column: anomaly
  ignore_columns: [changepoint]
alerts:
  budget: 1/hour
