"""`tidegate predict`: a file or a folder, scored by an exported model."""
