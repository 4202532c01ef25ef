// The events of examples/README.md. They are the same each time, but for their times.
const COUNTRIES = ["DE", "FR", "JP", "US"];
const SERVICES = ["api", "checkout", "search"];
const LEVELS = ["debug", "info", "info", "warn", "error"];
const CUSTOMERS = 100;

const numbered = <Event>(count: number, make: (id: number) => Event) =>
  Array.from({ length: count }, (_, index) => make(index + 1));

/** As from a producer that retries: after each hundred events, the last twenty come again. */
const withRepeats = <Event>(events: Event[]) =>
  events.flatMap((event, index) => (index % 100 === 99 ? [event, ...events.slice(index - 19, index + 1)] : event));

/** By topic. */
export function sampleEvents(nowMs: number) {
  const customers = numbered(CUSTOMERS, (id) => ({
    id,
    name: `customer-${id}`,
    email: `Customer-${id}@Example.com`,
    country: COUNTRIES[id % COUNTRIES.length],
  }));
  const orders = numbered(10_000, (id) => ({
    id,
    customer_id: 1 + (id % CUSTOMERS),
    amount: 5 + (id % 400) / 4,
    created_at: new Date(nowMs).toISOString(),
  }));
  const logs = numbered(10_000, (id) => ({
    id: `line-${id}`,
    time_ms: nowMs,
    level: LEVELS[id % LEVELS.length],
    service: { name: SERVICES[id % SERVICES.length] },
    message: `request ${id} finished`,
    attributes: { route: `/items/${id % 50}` },
    session_token: `token-${id}`,
  }));
  return { customers, orders: withRepeats(orders), logs: withRepeats(logs) };
}
