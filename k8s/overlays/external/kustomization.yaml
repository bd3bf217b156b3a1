# For a cluster with GPUs, and a database and a bucket outside it. Fill in the settings below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: qsweep

resources:
  - ../../base
  - gpus.yaml
  - network.yaml

configMapGenerator:
  - name: qsweep
    behavior: merge
    literals:
      # No bucket can have this name, so nothing is sent to a stranger's if you forget it.
      - QSWEEP_STORAGE=s3://YOUR_BUCKET/sweeps
      - MLFLOW_ARTIFACTS_DESTINATION=s3://YOUR_BUCKET/mlflow
      # Add AWS_ENDPOINT_URL if the bucket is not Amazon's.
      - AWS_DEFAULT_REGION=us-east-1
      - PGHOST=your-database.invalid
      - PGUSER=mlflow
      - PGDATABASE=mlflow
      - PGSSLMODE=require
