# Workers and pages for a Kafka and a PostgreSQL that you have. docs/guides/deploy.md makes the ConfigMap and the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorestream
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: scorestream}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scorestream}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would be variables that begin with SCORESTREAM_
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: scorestream:0.1.0
          args: [run]
          env:
            - {name: SCORESTREAM_STATE_DIR, value: /var/cache/scorestream}
          envFrom:
            - secretRef: {name: scorestream}
          ports:
            - {name: http, containerPort: 8420}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          # Not /readyz: a restart does nothing for a broker or a store that is away.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 5Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: definitions, mountPath: /etc/scorestream, readOnly: true}
            - {name: state, mountPath: /var/cache/scorestream}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: definitions
          configMap: {name: scorestream}
        - name: state # a cache, on the node's disk
          emptyDir: {}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
# The pages have pods of their own, which need only the store. Workers are not ready while Kafka is away.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorestream-pages
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: scorestream-pages}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scorestream-pages}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pages
          image: scorestream:0.1.0
          args: [serve]
          env:
            - {name: SCORESTREAM_STATE_DIR, value: /var/cache/scorestream}
          envFrom:
            - secretRef: {name: scorestream}
          ports:
            - {name: http, containerPort: 8420}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          resources:
            requests: {cpu: 250m, memory: 1Gi, ephemeral-storage: 5Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/cache/scorestream}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
# The pages and the API
apiVersion: v1
kind: Service
metadata:
  name: scorestream
spec:
  selector: {app.kubernetes.io/name: scorestream-pages}
  ports:
    - {name: http, port: 8420, targetPort: http}
---
# Every worker's address, for Prometheus
apiVersion: v1
kind: Service
metadata:
  name: scorestream-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: scorestream}
  ports:
    - {name: http, port: 8420, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scorestream
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: scorestream}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scorestream-pages
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: scorestream-pages}
