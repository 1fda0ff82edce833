# Fashion-MNIST: which of ten kinds of clothing is this? Credit and checksums are in README.md.
#
# Expect an accuracy of about 0.87 on the 2,000 eval images. A CPU is enough.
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
