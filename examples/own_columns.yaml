# UCI Adult with features of your own, and a model that asks for its columns by name.
# For a canned Estimator on the same columns, name own_estimator.py:estimator as the model.
name: own_columns
data:
  train: ../data/census/adult.data.gz
  eval: ../data/census/adult.test.gz
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation,
            relationship, race, gender, capital_gain, capital_loss, hours_per_week,
            native_country, income_bracket]
  label: income_bracket
features:
  age: number
  education: category
  marital_status: category
  occupation: category
  relationship: category
  capital_gain: number
  capital_loss: number
  hours_per_week: number
  overtime: {expression: hours_per_week > 40}
  gain_per_hour: {function: own_features.py:gain_per_hour, columns: [capital_gain, hours_per_week]}
  sector: {function: own_features.py:sector, columns: [workclass], type: category}
model:
  name: own_columns.py:inference
train:
  epochs: 6
  batch_size: 256
gate:
  min_accuracy: 0.84
