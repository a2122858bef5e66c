apiVersion: apps/v1
kind: Deployment
metadata:
  name: longline-kafka-monitor
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kafka-monitor
      app.kubernetes.io/part-of: longline
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kafka-monitor
        app.kubernetes.io/part-of: longline
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9410"
    spec:
      # Otherwise a service named redis puts REDIS_PORT=tcp://... among the settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kafka-monitor
          image: longline
          args: [kafka-monitor]
          envFrom:
            - configMapRef: {name: longline}
            - secretRef: {name: longline, optional: true}
          ports:
            - name: health
              containerPort: 9410
          startupProbe:
            httpGet: {path: /livez, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
