# The Tate collection: in which year was a work made, to judge by its title and its materials?
# The table has nothing but text and a label. Credit and checksum are in ../data/README.md.
# Expect to be 3.2 years off on average, with an R² of about 0.42.
name: text
data:
  train: ../data/tate/artworks.csv.gz
  label: year
  task: regression
  key: id
features:
  title: text
  medium: text
model:
  name: auto
  effort: quick
