# New York's flights of 2013: which planes will leave over an hour late in the next four weeks?
# The rows, the labels and the features are all made from the log. Expect an AUC of about 0.76.
# `tidegate init` chose the aggregates. Afterwards, for a line for each plane:
#   tidegate predict examples/history.yaml data/flights/flights.csv.gz --out late.csv --explain 3
name: history
data:
  train: ../data/flights/flights.csv.gz
  entity: tailnum
  time: departed
  predict: max(dep_delay) > 60
  horizon: 28d
related:
  flights:  # the events of data.train
    aggregates:
      days_since_last(): [all]
      count(): [7d, 14d, 28d, 84d]
      active_days(): [7d, 28d, 84d]
      mean_gap(): [84d, all]
      max_gap(): [84d]
      sum(distance): [84d]
      min(distance): [84d]
      max(distance): [84d]
      sum(dep_delay): [28d, 84d]
      mean(dep_delay): [3, 10, 28d, 84d, all]
      sum(arr_delay): [28d]
      mean(arr_delay): [10, 28d]
      last(carrier): [all]
      share(carrier == "EV"): [84d]
      share(origin == "EWR"): [all]
      share(origin == "LGA"): [84d, all]
    features: {carrier: category}
  planes:  # no `time`, so it is joined
    source: ../data/flights/planes.csv
model:
  effort: quick
