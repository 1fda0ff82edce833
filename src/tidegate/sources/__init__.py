"""Where rows come from: files of tables, databases and images. Nothing here imports TensorFlow."""
