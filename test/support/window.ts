import { range, seeded } from "./messages.ts";

/** The rule, written plainly. */
export function keptByModel(events, windowMs) {
  const kept = new Map();
  return events.filter(({ key, time }) => {
    if (key === null) return true;
    const times = kept.get(key) ?? [];
    if (times.some((other) => Math.abs(other - time) < windowMs)) return false;
    kept.set(key, [...times, time]);
    return true;
  });
}

/**
 * Events a millisecond apart. A tenth repeat a recent key, and a hundredth any earlier one. A few have no key, and a few
 * are up to 20 s late.
 */
export function longStream(count, fromMs = 1.7e12) {
  const below = seeded(count);
  const keyOf = (serial, lot) => (lot < 100 ? serial - below(300) : lot < 110 ? below(serial + 1) : serial);
  return range(count).map((serial) => ({
    serial,
    key: below(500) === 0 ? null : keyOf(serial, below(1000)),
    time: fromMs + serial - (below(300) === 0 ? below(20_000) : 0),
  }));
}
