apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgres}
spec:
  podSelector:
    matchLabels: {app: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: mlflow}
      ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-postgres}
spec:
  podSelector:
    matchLabels: {app: mlflow}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app: postgres}
      ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: seaweedfs}
spec:
  podSelector:
    matchLabels: {app: seaweedfs}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [mlflow, ray-head, ray-worker]}]
      ports: [{port: 8333}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-bucket}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [mlflow, ray-head, ray-worker]}]
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app: seaweedfs}
      ports: [{port: 8333}]
