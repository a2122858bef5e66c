# Scales on requests that could be fetched now. A backlog that is waiting for its domains' rate
# limits would not go faster with more crawlers.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: longline-crawler
spec:
  scaleTargetRef:
    name: longline-crawler
  minReplicaCount: 1
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Crawlers that keep up hold the gauge near zero, so give them up one at a time.
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    - type: prometheus
      metadata:
        # Your Prometheus, which must scrape the Redis monitor.
        serverAddress: http://prometheus.monitoring.svc:9090
        # `max`, because every Redis monitor reports the whole cluster's figure.
        query: max(avg_over_time(longline_requests_ready{spider="link"}[1m]))
        # Ready requests per crawler.
        threshold: "100"
