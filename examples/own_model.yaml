# UCI Adult with the model in own_model.py. Editing that file reruns the Trainer, and no data step.
name: own_model
data:
  train: ../data/census/adult.data.gz
  eval: ../data/census/adult.test.gz
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation,
            relationship, race, gender, capital_gain, capital_loss, hours_per_week,
            native_country, income_bracket]
  label: income_bracket
features:
  age: number
  workclass: category
  education: category
  marital_status: category
  occupation: category
  relationship: category
  capital_gain: number
  capital_loss: number
  hours_per_week: number
model:
  name: own_model.py:inference
train:
  epochs: 6
  batch_size: 512
  learning_rate: 0.005
  schedule: cosine
gate:
  min_accuracy: 0.85
