# SWaT: iTrust's Secure Water Treatment testbed, December 2015. iTrust gives it out on request.
# These settings read its workbooks, and CSV exports of them, unedited. We claim no result on it.
#   python tools/swat.py SWaT_Dataset_Normal_v1.xlsx SWaT_Dataset_Attack_v0.xlsx --out swat
plant: swat
period: 1s
state_dir: state/swat
source:
  kafka:
    bootstrap_servers: [127.0.0.1:9092]
    topics: [swat.sensors]
files:
  time_column: Timestamp
  time_format: "%d/%m/%Y %I:%M:%S %p"
  timezone: Asia/Singapore
  label_column: Normal/Attack
alerts:
  budget: 1/day
