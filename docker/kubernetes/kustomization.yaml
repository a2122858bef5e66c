# kubectl apply --kustomize docker/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
  - redis.yaml
  - kafka-monitor.yaml
  - redis-monitor.yaml
  - crawler.yaml
  - rest.yaml
  # Needs KEDA and Prometheus:
  # - crawler-autoscaler.yaml
images:
  - name: longline
    # Where you pushed the image built from docker/Dockerfile.
    newName: registry.example.com/longline
    newTag: 0.1.0
