# What every cluster gets. An overlay adds the database, the bucket and their settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: qsweep

# Name the image that you pushed here. `qsweep k8s render` reads this entry too.
images:
  - name: qsweep
    newName: qsweep
    newTag: 0.4.0

resources:
  - namespace.yaml
  - mlflow.yaml
  - network.yaml

configMapGenerator:
  # The environment of MLflow and of every Ray pod. RayJobs refer to it, so its name is fixed.
  - name: qsweep
    options: {disableNameSuffixHash: true}
    literals:
      - MLFLOW_TRACKING_URI=http://mlflow:5000
      - MLFLOW_TRACKING_USERNAME=sweeps
      # This replaces MLflow's defaults, and the port counts. The last two serve port-forward.
      - MLFLOW_SERVER_ALLOWED_HOSTS=mlflow:5000,mlflow.qsweep:5000,mlflow.qsweep.svc:5000,mlflow.qsweep.svc.cluster.local:5000,localhost:*,127.0.0.1:*
  - name: mlflow-files
    files:
      - auth.ini
      - create_account.py
