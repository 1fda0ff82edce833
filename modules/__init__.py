"""What Transform and Trainer execute."""
