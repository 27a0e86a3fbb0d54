# kubectl create configmap streamfilter --from-file=streamfilter.yaml
# The config needs `http: 0.0.0.0:9464` and `store: /data/streamfilter.db`.
apiVersion: v1
kind: Service
metadata: {name: streamfilter}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # metrics matter most when it is not ready
  selector: {app: streamfilter}
  ports: [{name: http, port: 9464}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: streamfilter}
spec:
  serviceName: streamfilter
  replicas: 1  # a second would repeat the first one's work
  selector:
    matchLabels: {app: streamfilter}
  template:
    metadata:
      labels: {app: streamfilter}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamfilter
          image: streamfilter:0.2.0  # built from deploy/Dockerfile and pushed to your registry
          args: [run, /etc/streamfilter/streamfilter.yaml]
          ports: [{name: http, containerPort: 9464}]
          envFrom: [{secretRef: {name: streamfilter, optional: true}}]
          # The first start compiles the kernels.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 100m, memory: 400Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamfilter, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: streamfilter}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:  # block storage: SQLite's WAL does not work on a network file system
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 2Gi}}
