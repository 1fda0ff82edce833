# Complete Journey: each department's sales in 20 grocery stores, over the next four weeks.
# Expect a MASE of about 0.77, where repeating the last week gives 1.02.
name: forecast
data:
  train: ../data/groceries/sales.csv.gz
  label: sales
  entity: [store, department]
  time: week
  forecast: 4
series:
  period: 1w
  seasons: []  # one year shows none
  lagged: [baskets]  # known only once the week is over
features:  # known ahead
  store: category
  department: category
  promoted: number
gate:
  floors: {coverage: 0.85}
