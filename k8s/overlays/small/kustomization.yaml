# Self-contained: PostgreSQL and SeaweedFS run in the cluster, on its default storage class.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: qsweep

resources:
  - ../../base
  - postgres.yaml
  - seaweedfs.yaml
  - network.yaml

configMapGenerator:
  - name: qsweep
    behavior: merge
    literals:
      - QSWEEP_STORAGE=s3://qsweep/sweeps
      - MLFLOW_ARTIFACTS_DESTINATION=s3://qsweep/mlflow
      - AWS_ENDPOINT_URL=http://seaweedfs:8333
      - AWS_DEFAULT_REGION=us-east-1
      - AWS_EC2_METADATA_DISABLED=true
      - PGHOST=postgres
      - PGUSER=mlflow
      - PGDATABASE=postgres
