# The pipeline of `npm start`, which makes the file and names it in EVENTS_FILE.
name: events
sources:
  - name: events
    file: { path: "${EVENTS_FILE}" }
    dedup: { key: [id], window: 1h }
destination:
  clickhouse: embedded
