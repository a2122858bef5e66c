apiVersion: v1
kind: ConfigMap
metadata:
  name: longline
data:
  # Your brokers. These manifests do not run Kafka.
  KAFKA_HOSTS: kafka:9092
  REDIS_URL: redis://redis:6379
  HEALTH_HOST: 0.0.0.0
  HEALTH_PORT: "9410"
  LOG_JSON: "true"
  QUEUE_HITS: "60"
  QUEUE_WINDOW: "60"
