# Nothing but name look-ups is allowed, until a policy below or in the overlay allows it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: mlflow}
spec:
  podSelector:
    matchLabels: {app: mlflow}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [ray-head, mlflow-account]}]
      ports: [{port: 5000}]
---
# Workers write to the bucket alone. The driver, on the head, feeds MLflow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-mlflow}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [ray-head, mlflow-account]}]
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app: mlflow}
      ports: [{port: 5000}]
---
# The head's autoscaler calls the API server, whose address differs from cluster to cluster.
# KubeRay's operator asks the head for the job's status.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ray-head}
spec:
  podSelector:
    matchLabels: {app: ray-head}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports: [{port: 8265}]
  egress:
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
---
# Ray picks its ports at random. The pods of two sweeps are kept apart by their tokens.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ray}
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [ray-head, ray-worker, ray-submitter]}]
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [ray-head, ray-worker, ray-submitter]}
  egress:
    - to:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [ray-head, ray-worker]}]
