# UCI Adult with the two steps in own_steps.py. Needs `pip install mlflow`.
name: own_steps
data:
  train: ../data/census/adult.data.gz
  eval: ../data/census/adult.test.gz
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation,
            relationship, race, gender, capital_gain, capital_loss, hours_per_week,
            native_country, income_bracket]
  label: income_bracket
  ignore: [fnlwgt]
model:
  name: trees
  effort: quick
steps:
  - own_steps.py:size_limit
  - own_steps.py:log_to_mlflow
