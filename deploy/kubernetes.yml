# Workers and the dashboard, for a Postgres and a RabbitMQ that you run. It needs your images, and two Secrets:
#
#   warren          WARREN_DATABASE_URL, the broker's URL and any other setting
#   warren-tokens   WARREN_ADMIN_TOKEN, and WARREN_APP_TOKEN if you use it; workers do not get these
#
# docs/containers.md has the commands.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: warren-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: warren, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: warren, app.kubernetes.io/component: worker }
    spec:
      # Running jobs get WARREN_SHUTDOWN_GRACE (25 s), and the worker then needs a moment to end the rest and hand them back.
      terminationGracePeriodSeconds: 40
      # Otherwise every Service with a name like warren-dashboard adds WARREN_ variables of its own.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # Any number of migrations may run at once. Unlike a Job, this one is sure to end before the new version starts.
        - name: migrate
          image: your-registry/warren-python:1
          args: [warren-worker, migrate] # `command` would replace the image's init
          envFrom:
            - secretRef: { name: warren }
          securityContext: &worker-confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: worker
          image: your-registry/warren-python:1
          args: [warren-worker, run]
          envFrom:
            - secretRef: { name: warren }
          env:
            - { name: WARREN_METRICS_ADDR, value: ":9090" }
          ports:
            - { name: metrics, containerPort: 9090 }
          # A Postgres outage does not fail /healthz, so it restarts no worker.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          securityContext: *worker-confined
          volumeMounts:
            - { name: tmp, mountPath: /tmp } # for handlers, which can write nowhere else
      volumes:
        - { name: tmp, emptyDir: {} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: warren-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: warren, app.kubernetes.io/component: dashboard }
  template:
    metadata:
      labels: { app.kubernetes.io/name: warren, app.kubernetes.io/component: dashboard }
    spec:
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: migrate
          image: your-registry/warren:1
          args: [warren-worker, migrate]
          envFrom:
            - secretRef: { name: warren }
          securityContext: &dashboard-confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: dashboard
          image: your-registry/warren:1
          args: [warren-producer, serve]
          envFrom:
            - secretRef: { name: warren }
            - secretRef: { name: warren-tokens }
          env:
            - { name: WARREN_HTTP_ADDR, value: ":8080" }
            - { name: WARREN_METRICS_ADDR, value: ":9090" }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9090 }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
          securityContext: *dashboard-confined
---
apiVersion: v1
kind: Service
metadata:
  name: warren-dashboard
spec:
  selector: { app.kubernetes.io/name: warren, app.kubernetes.io/component: dashboard }
  ports:
    - { name: http, port: 8080, targetPort: http }
