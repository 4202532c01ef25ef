name: logs
sources:
  - name: logs
    kafka: { brokers: ["localhost:9092"], topic: logs }
    filter: level != 'debug'
    dedup: { key: [id], window: 10m }
transform:
  set:
    level: upper(level)
  select: [time_ms, service.name, level, message, attributes]
destination:
  clickhouse: embedded
  table: logs
  columns:
    - { name: time, from: time_ms, type: "DateTime64(3, 'UTC')", unit: ms }
    - { name: service, from: service.name, type: LowCardinality(String) }
    - { name: level, type: LowCardinality(String) }
    - { name: message, type: String }
    - { name: attributes, type: "Map(String, String)" }
  order_by: [service, time]
  ttl: toDateTime(time) + INTERVAL 30 DAY
