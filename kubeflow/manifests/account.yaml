# What the steps run as: kubeflow.service_account. tidegate itself never calls Kubernetes;
# the rules are for Argo and for KFP's launcher, which run in the same pods.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidegate
  labels:
    app.kubernetes.io/name: tidegate
  # For gs:// paths and Dataflow on GKE:
  # annotations:
  #   iam.gke.io/gcp-service-account: tidegate@PROJECT.iam.gserviceaccount.com
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidegate
  labels:
    app.kubernetes.io/name: tidegate
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  # The key to KFP's artifact store, where the report goes.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate
  labels:
    app.kubernetes.io/name: tidegate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tidegate
subjects:
  - kind: ServiceAccount
    name: tidegate
