# ImageNet (ILSVRC 2012) from TFRecords in either common layout, or from class folders:
#
#   tidegate run imagenet --set data.train='train-*' --set data.eval='validation-*'
#
# It needs GPUs, and its accuracy has not been measured. Published top-1 figures, 77.2% for
# Darknet-53 and 56.5% for AlexNet, come from far longer schedules, so expect less.
name: imagenet
data:
  kind: images
  shrink: 256
  validation_share: 0.01
model:
  name: darknet53
  weights: null
  image_size: 224
train:
  epochs: 10
  batch_size: 32
  optimizer: sgd
  momentum: 0.9
  learning_rate: 0.01
  schedule: piecewise
  warmup_epochs: 0
  decay: 0.1
  decay_at: [5, 8]
  l2: 0.0005
