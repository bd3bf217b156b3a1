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
    # 9000 is the usual port of a bucket server of your own. Add yours if it is another.
    - ports: [{port: 443}, {port: 9000}]
    # Where an instance role and EKS Pod Identity hand out keys. Drop these if you give keys yourself.
    - to: [{ipBlock: {cidr: 169.254.169.254/32}}, {ipBlock: {cidr: 169.254.170.23/32}}]
      ports: [{port: 80}]
