apiVersion: apps/v1
kind: Deployment
metadata:
  name: longline-crawler
spec:
  # No `replicas`, so that applying this again does not undo scaling.
  selector:
    matchLabels:
      app.kubernetes.io/name: crawler
      app.kubernetes.io/part-of: longline
  template:
    metadata:
      labels:
        app.kubernetes.io/name: crawler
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
        - name: crawler
          image: longline
          args: [crawler]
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
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
