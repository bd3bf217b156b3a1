apiVersion: v1
kind: Service
metadata: {name: mlflow}
spec:
  selector: {app: mlflow}
  ports:
    - {name: http, port: 5000, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mlflow}
spec:
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      serviceAccountName: mlflow
      # Otherwise the Service above sets MLFLOW_PORT=tcp://..., which the server cannot parse.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: qsweep
          command: [mlflow, server]
          args:
            - --app-name=basic-auth
            - --host=0.0.0.0
            - --port=5000
            - --workers=1
            # The PG* variables fill in the rest, so the password is in no URI.
            - --backend-store-uri=postgresql+psycopg://
            - --artifacts-destination=$(MLFLOW_ARTIFACTS_DESTINATION)
          envFrom:
            - configMapRef: {name: qsweep}
            - secretRef: {name: qsweep}
          env:
            - {name: MLFLOW_AUTH_CONFIG_PATH, value: /files/auth.ini}
            # Its job runners take 2.5 GB, and tracking needs none.
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - {name: HOME, value: /tmp}
          ports:
            - {name: http, containerPort: 5000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: files, mountPath: /files}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: files, configMap: {name: mlflow-files}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: mlflow-account}
spec:
  # It fails until the server is up.
  backoffLimit: 20
  # A Job cannot be changed, so it must be gone by the next `kubectl apply`.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app: mlflow-account}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: create
          image: qsweep
          command: [python, /files/create_account.py]
          envFrom:
            - configMapRef: {name: qsweep}
            - secretRef: {name: qsweep}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 500m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: files, mountPath: /files}
      volumes:
        - {name: files, configMap: {name: mlflow-files}}
