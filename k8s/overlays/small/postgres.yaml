apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999  # the image's postgres user
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:18
          # Not the image's entrypoint, so that the tests can start the server in just this way.
          command: [bash, -ec]
          args:
            - |
              if [ ! -d "$PGDATA" ]; then
                rm -rf /data/new
                initdb /data/new --encoding=UTF8 --auth=scram-sha-256 \
                  --username="$PGUSER" --pwfile=<(printenv PGPASSWORD)
                echo 'host all all all scram-sha-256' >> /data/new/pg_hba.conf
                mv /data/new "$PGDATA"
              fi
              chmod 700 "$PGDATA"  # fsGroup opens it to the group, which the server refuses
              exec postgres -c listen_addresses='*' -c unix_socket_directories=/tmp
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: PGUSER, valueFrom: {configMapKeyRef: {name: qsweep, key: PGUSER}}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: qsweep, key: PGPASSWORD}}}
          ports:
            - {name: postgres, containerPort: 5432}
          startupProbe:
            exec: {command: [pg_isready, --host=/tmp, --dbname=postgres]}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            exec: {command: [pg_isready, --host=/tmp, --dbname=postgres]}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: postgres}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
