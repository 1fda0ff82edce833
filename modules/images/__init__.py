"""Image models: their input, their networks and pretrained weights."""
