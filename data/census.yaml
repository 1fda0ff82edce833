# UCI Adult: does a person earn over $50,000 a year? Credit and checksums are in README.md.
# Expect an accuracy of about 0.873 and an AUC of 0.928 on adult.test; always guessing no gets 0.764.
name: census
data:
  train: census/adult.data.gz
  eval: census/adult.test.gz
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation,
            relationship, race, gender, capital_gain, capital_loss, hours_per_week,
            native_country, income_bracket]
  label: income_bracket
features:
  age: number
  workclass: category
  education: category
  education_num: number
  marital_status: category
  occupation: category
  relationship: category
  race: category
  gender: category
  capital_gain: number
  capital_loss: number
  hours_per_week: number
  native_country: category
model:
  name: wide_deep
gate:
  metric: accuracy
  min_accuracy: 0.85
