"""`tidegate serve`: the version in service, behind TensorFlow Serving's REST routes."""
