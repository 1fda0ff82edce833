# Holds the run roots, and any data that is not in an object store: kubeflow.volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tidegate
  labels:
    app.kubernetes.io/name: tidegate
spec:
  # A run's steps follow one another, so one node at a time is enough. A model server that
  # mounts the volume too, or jobs that run side by side, need ReadWriteMany.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
