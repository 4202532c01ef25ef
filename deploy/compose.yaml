# Weir with its store, a ClickHouse and a Kafka, on one machine. See docs/deploy.md.
name: weir

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-waiting: &waiting
  interval: 10s
  timeout: 10s
  start_period: 60s

services:
  weir:
    <<: *service
    build: ..
    init: true
    entrypoint: [scheduler]
    command: [serve, --host=0.0.0.0, --port=8080, --grpc-port=4317, --allow-env=CLICKHOUSE_PASSWORD]
    environment:
      DATABASE_URL: postgres://weir:${POSTGRES_PASSWORD:?see docs/deploy.md}@postgres:5432/weir
      WEIR_API_TOKEN: ${WEIR_API_TOKEN:?see docs/deploy.md}
      WEIR_SECRET_KEY: ${WEIR_SECRET_KEY:?see docs/deploy.md}
      WEIR_INGEST_TOKEN: ${WEIR_INGEST_TOKEN:-}
      WEIR_DATA_DIR: /tmp/weir
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?see docs/deploy.md}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:4317:4317"]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 30s
    healthcheck:
      <<: *waiting
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8080/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    <<: *service
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *waiting
      # Over TCP, since the server that makes the database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=weir]

  clickhouse:
    <<: *service
    image: clickhouse/clickhouse-server:26.7
    user: "101:101"
    environment:
      CLICKHOUSE_USER: weir
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?see docs/deploy.md}
    ports: ["127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits: { nofile: 262144 }
    healthcheck:
      <<: *waiting
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]

  kafka:
    <<: *service
    image: apache/kafka:4.1.2
    user: appuser
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

volumes:
  postgres:
  clickhouse:
  kafka:
