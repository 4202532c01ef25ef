name: orders
sources:
  - name: orders
    kafka: { brokers: ["kafka:19092"], topic: orders }
    dedup: { key: [id], window: 1h }
destination:
  clickhouse: { host: clickhouse, port: 8123, username: weir, password: "${CLICKHOUSE_PASSWORD}" }
