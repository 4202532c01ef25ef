name: orders
sources:
  - name: orders
    kafka: { brokers: ["localhost:9092"], topic: orders }
    dedup: { key: [id], window: 1h }
destination:
  clickhouse: embedded
  table: orders
