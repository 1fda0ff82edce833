"""The same DAG on Kubeflow Pipelines."""

from tidegate.pipeline import process

# Here, since a pod's very imports start NumPy's threads.
process.limit_threads()
