# BATADAL: the simulated C-Town water network. docs/detection.md says where to get it.
#   ntlstream train BATADAL_dataset03.csv --config configs/batadal.yaml
#   ntlstream backtest test_dataset.csv --config configs/batadal.yaml --out batadal
plant: ctown
period: 1h
state_dir: state/ctown
source:
  kafka:
    bootstrap_servers: [127.0.0.1:9092]
    topics: [ctown.sensors]
files:
  time_column: DATETIME
  time_format: "%d/%m/%y %H"
  label_column: ATT_FLAG
alerts:
  budget: 1/month
