name: customer_orders
sources:
  - name: orders
    kafka: { brokers: ["localhost:9092"], topic: orders }
    dedup: { key: [id], window: 1h }
  - name: customers
    kafka: { brokers: ["localhost:9092"], topic: customers }
join:
  left: { source: orders, key: [customer_id], window: 1h }
  right: { source: customers, key: [id], window: 7d }
transform:
  set:
    email: lower(email)
  rename: { name: customer }
  select: [id, amount, created_at, customer, email, country]
destination:
  clickhouse: embedded
  table: customer_orders
