"""Publishing models as versions in the serving folder."""
