# UCI Adult: how old is a person? Each prediction comes with a 90% interval.
# Expect to be 7.6 years off on average, with an R² of about 0.5.
name: regression
data:
  train: ../data/census/adult.data.gz
  eval: ../data/census/adult.test.gz
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation,
            relationship, race, gender, capital_gain, capital_loss, hours_per_week,
            native_country, income_bracket]
  label: age
  task: regression
features:
  workclass: category
  education: category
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
  name: auto
  effort: quick
gate:
  metric: rmse
  ceilings: {mae: 9}  # years
  floors: {coverage: 0.87}
  slices: [gender]
