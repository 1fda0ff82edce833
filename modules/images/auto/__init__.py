"""`auto` for images: a linear model on frozen features, or a fine-tuned network if better."""
