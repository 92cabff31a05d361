# Three workers that share the plants, and take over from one that dies. See docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ntlstream-fleet
data:
  fleet.yaml: |
    state_dir: /var/lib/ntlstream
    http:
      listen: 0.0.0.0:8642
      url: http://127.0.0.1:8642  # where browsers reach it: here through kubectl port-forward
      token: "${NTLSTREAM_TOKEN}"
    group:
      name: ntlstream
      bootstrap_servers: ["kafka:9092"]
      shared_dir: /shared
      address: "http://${POD_IP}:8642"
  intake.yaml: |
    plant: intake
    period: 10s
    source:
      kafka:
        bootstrap_servers: ["kafka:9092"]
        topics: [intake.sensors]
    channels:
      ops: {type: webhook, url: "${OPS_WEBHOOK}"}
  outfall.yaml: |
    plant: outfall
    period: 10s
    source:
      kafka:
        bootstrap_servers: ["kafka:9092"]
        topics: [outfall.sensors]
    channels:
      ops: {type: webhook, url: "${OPS_WEBHOOK}"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ntlstream-fleet
spec: # set a storageClassName that has hard links, such as NFS or CephFS
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: ntlstream-fleet
spec: # any worker's console shows every plant
  selector: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: fleet}
  ports: [{name: http, port: 8642, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ntlstream-fleet
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: fleet}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ntlstream-fleet
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: fleet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: fleet}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60 # to hand the plants over
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ntlstream, app.kubernetes.io/instance: fleet}
      containers:
        - name: ntlstream
          image: registry.example.com/ntlstream:0.1.0
          args: [serve, --config, /etc/ntlstream]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          envFrom: [{secretRef: {name: ntlstream}}]
          ports: [{name: http, containerPort: 8642}]
          # Never /readyz: it fails when one plant's data stops, which no restart or rollout mends.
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
            - {name: shared, mountPath: /shared}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: ntlstream-fleet}}
        - {name: state, emptyDir: {}}
        - {name: shared, persistentVolumeClaim: {claimName: ntlstream-fleet}}
        - {name: tmp, emptyDir: {}}
