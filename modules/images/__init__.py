"""Input and networks for images."""
