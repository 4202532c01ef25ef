name: pushed
sources:
  - name: pushed
    http: {}
    dedup: { key: id, window: 1h }
destination:
  clickhouse: embedded
