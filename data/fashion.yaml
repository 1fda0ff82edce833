# Fashion-MNIST: which of ten kinds of clothing is this? Credit and checksums are in README.md.
name: fashion
data:
  kind: images
  train: fashion/train-*
  eval: fashion/eval-*
model:
  name: cnn
  image_size: 28
train:
  epochs: 3
gate:
  min_accuracy: 0.83
