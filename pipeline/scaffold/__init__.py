"""`tidegate init`: a commented config from the data itself."""
