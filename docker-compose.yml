# A Longline cluster on one machine:  docker compose up --scale crawler=3
# docs/deployment.md describes it.
name: longline

x-settings: &settings
  REDIS_URL: redis://redis:6379
  KAFKA_HOSTS: kafka:19092
  HEALTH_PORT: "9410"
  LOG_JSON: ${LOG_JSON:-false}
  ALLOWED_NETWORKS: ${ALLOWED_NETWORKS:-}
  WEBHOOK_SECRET: ${WEBHOOK_SECRET:-}
  QUEUE_HITS: ${QUEUE_HITS:-60}
  QUEUE_WINDOW: ${QUEUE_WINDOW:-60}

x-service: &service
  image: longline
  pull_policy: never
  environment: *settings
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka:
      condition: service_healthy
    redis:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - >-
        import http.client, os, sys;
        service = http.client.HTTPConnection('127.0.0.1', int(os.environ['HEALTH_PORT']));
        service.request('GET', '/readyz');
        sys.exit(service.getresponse().status != 200)
    interval: 10s
    timeout: 5s
    start_period: 30s

services:
  kafka:
    image: apache/kafka:4.3.1
    # Setting one property drops all of the image's defaults, so this list must be complete.
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      # Containers use INTERNAL. Programs on this machine use HOST.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica, a write is safe from a power cut only once it is on disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    stop_grace_period: 40s
    healthcheck:
      # Kafka's own tools would start a JVM at every check.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 5s
      timeout: 5s
      start_period: 2m

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --save, "", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped
    stop_grace_period: 40s
    healthcheck:
      # While it loads its data, Redis answers with an error instead.
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 5s
      start_period: 2m

  kafka-monitor:
    <<: *service
    command: [kafka-monitor]
    # Builds the image for all four services. Four builds would race to tag it.
    build:
      context: .
      dockerfile: docker/Dockerfile
    pull_policy: build

  redis-monitor:
    <<: *service
    command: [redis-monitor]
    # For a webhook on this machine, within ALLOWED_NETWORKS.
    extra_hosts: ["host.docker.internal:host-gateway"]

  crawler:
    <<: *service
    command: [crawler]
    # The name of this machine. A crawler still connects to it only within ALLOWED_NETWORKS.
    extra_hosts: ["host.docker.internal:host-gateway"]

  rest:
    <<: *service
    command: [rest]
    environment:
      <<: *settings
      REST_HOST: 0.0.0.0
      # "random" makes a token at each start: see `docker compose logs rest`.
      REST_TOKEN: ${REST_TOKEN:-random}
      REST_APP_TOKENS: ${REST_APP_TOKENS:-}
    ports: ["127.0.0.1:5343:5343"]

volumes:
  kafka:
  redis:
