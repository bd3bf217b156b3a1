# Add `to: [{ipBlock: {cidr: ...}}]` to each rule if you know the addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-postgres}
spec:
  podSelector:
    matchLabels: {app: mlflow}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-bucket}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [mlflow, ray-head, ray-worker]}]
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
