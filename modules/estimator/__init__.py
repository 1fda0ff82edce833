"""Training a network with an Estimator."""
