"""The search for better settings. It knows nothing of how a model is fitted."""
