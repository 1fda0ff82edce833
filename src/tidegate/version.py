"""A compiled definition holds this, and runs only in an image of the same version."""

VERSION = "0.2.0"
