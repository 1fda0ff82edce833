"""The way of a model into the serving folder."""
