# One plant, with its state on a volume of its own. See docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ntlstream
data:
  plant.yaml: |
    plant: intake
    period: 10s
    state_dir: /var/lib/ntlstream/state
    source:
      kafka:
        bootstrap_servers: ["kafka:9092"]
        topics: [intake.sensors]
    channels:
      ops: {type: webhook, url: "${OPS_WEBHOOK}"}
    http:
      listen: 0.0.0.0:8642
      url: http://127.0.0.1:8642  # where browsers reach it: here through kubectl port-forward
      token: "${NTLSTREAM_TOKEN}"
---
apiVersion: v1
kind: Service
metadata:
  name: ntlstream
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the console and the metrics matter most when it is in trouble
  selector: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: single}
  ports: [{name: http, port: 8642, targetPort: http}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ntlstream
spec:
  serviceName: ntlstream
  replicas: 1 # a second would watch the plant too, and notify twice
  podManagementPolicy: Parallel # so that a pod that never got ready can be replaced
  selector:
    matchLabels: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: single}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: single}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ntlstream
          image: registry.example.com/ntlstream:0.1.0
          args: [serve]
          envFrom: [{secretRef: {name: ntlstream}}]
          ports: [{name: http, containerPort: 8642}]
          # Never /readyz: it fails when the plant's data stops, which no restart or rollout mends.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe: # five minutes, so that the `stalled` alert gets out first
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources: # a core to score and one to train; training sets the memory
            requests: {cpu: 500m, memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/ntlstream, readOnly: true}
            - {name: state, mountPath: /var/lib/ntlstream}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: ntlstream}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec: # block storage: SQLite does not work over a network share
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
