apiVersion: v1
kind: Namespace
metadata:
  name: qsweep
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# The only account with a token. KubeRay binds it to the role that Ray's autoscaler needs, for as
# long as a sweep's cluster lives.
apiVersion: v1
kind: ServiceAccount
metadata: {name: ray-head}
automountServiceAccountToken: true
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ray-worker}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: mlflow}
automountServiceAccountToken: false
