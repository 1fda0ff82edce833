# The classic wide & deep recipe for UCI Adult, on TensorFlow's DNNLinearCombinedClassifier.
# Expect an accuracy of 0.79, or 0.85 with --set model.batch_norm=false: the canned batch norm has
# a momentum of 0.999, and five epochs are too few for it to learn its statistics.
name: classic_census
data:
  train: ../data/census/adult.data.gz
  eval: ../data/census/adult.test.gz
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation,
            relationship, race, gender, capital_gain, capital_loss, hours_per_week,
            native_country, income_bracket]
  label: income_bracket
  weight: fnlwgt
features:
  age: {type: number, buckets: [18, 25, 30, 35, 40, 45, 50, 55, 60]}
  education_num: number
  capital_gain: number
  capital_loss: number
  hours_per_week: number
  capital_total: {type: number, expression: capital_gain - capital_loss}
  workclass: category
  education: category
  marital_status: category
  relationship: category
  race: category
  gender: category
  native_country: {type: category, hash: 60}
  occupation: {type: category, hash: 20}
model:
  name: canned_wide_deep
  crosses: [[education, workclass]]
  cross_buckets: 10000
  hidden_units: [128, 128, 128]
  dropout: 0.15
  batch_norm: true
train:
  optimizer: adam  # of the deep side; the wide side's is Ftrl
  learning_rate: 0.001
  batch_size: 128
  epochs: 5
