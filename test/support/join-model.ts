export const WINDOWS = { left: 3000, right: 8000, dedup: 2000 };

/** Filter, dedup, join and transform, one record at a time. */
export class JoinModel {
  rows = [];
  counts = { read: 0, written: 0, duplicates: 0, filtered: 0, dead_letters: 0, expired: 0, right_records: 0 };
  waiting = [];
  rights = new Map();
  claims = new Map();

  constructor(readonly type) {}

  emit(left, right) {
    this.rows.push([left.value.n, right?.value.n ?? -1, left.value.n * 2]);
    this.counts.written++;
  }

  expire(clockMs) {
    this.waiting = this.waiting.filter((left) => {
      if (left.timeMs + WINDOWS.left > clockMs) return true;
      if (this.type === "left") this.emit(left, undefined);
      else this.counts.expired++;
      return false;
    });
  }

  fateOf({ side, value, timeMs }) {
    if (value.flag === "bad") return "dead_letters";
    if (value.flag === 0) return "filtered";
    const times = this.claims.get(side + value.event) ?? [];
    if (times.some((other) => Math.abs(other - timeMs) < WINDOWS.dedup)) return "duplicates";
    this.claims.set(side + value.event, [...times, timeMs]);
    return side === "right" ? "right_records" : undefined;
  }

  take(record) {
    const { value, timeMs } = record;
    const fate = this.fateOf(record);
    const known = this.rights.get(value.id);
    this.counts.read++;
    if (fate) this.counts[fate]++;
    if (fate === "right_records") {
      const matches = (left) =>
        left.value.id === value.id && timeMs - left.timeMs < WINDOWS.left && left.timeMs - timeMs < WINDOWS.right;
      for (const left of this.waiting.filter(matches)) this.emit(left, record);
      this.waiting = this.waiting.filter((left) => !matches(left));
      if (!(known?.timeMs > timeMs)) this.rights.set(value.id, record);
    } else if (!fate && timeMs - known?.timeMs < WINDOWS.right) this.emit(record, known);
    else if (!fate) this.waiting.push(record);
  }

  /** `logs` are partitions, the right ones first. In the past, time moves on with each record, and at the end. */
  run(logs, isPast) {
    for (let open = logs.map((log) => [...log]); ; ) {
      open = open.filter((log) => log.length > 0);
      if (open.length === 0) break;
      const record = open.reduce((first, log) => (log[0].timeMs < first[0].timeMs ? log : first)).shift();
      if (isPast) this.expire(record.timeMs);
      this.take(record);
    }
    if (isPast) this.expire(Number.POSITIVE_INFINITY);
  }
}
