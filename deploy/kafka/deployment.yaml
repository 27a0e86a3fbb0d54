# kubectl create configmap streamfilter-kafka --from-file=streamfilter.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: streamfilter-kafka}
spec:
  replicas: 4  # at most the input's partitions
  selector:
    matchLabels: {app: streamfilter-kafka}
  template:
    metadata:
      labels: {app: streamfilter-kafka}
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
          image: streamfilter:0.2.0-kafka  # built with --build-arg EXTRAS=[kafka]
          args: [kafka, /etc/streamfilter/streamfilter.yaml]
          ports: [{name: http, containerPort: 9464}]
          envFrom: [{secretRef: {name: streamfilter-kafka, optional: true}}]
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
        - {name: config, configMap: {name: streamfilter-kafka}}
        - {name: data, emptyDir: {}}  # rebuilt from the changelog
