import { fail } from "./errors.ts";
import { spend } from "./limits.ts";

export const NS_PER_MS = 1_000_000n;
export const NS_PER_SECOND = 1_000_000_000n;
const DAY_MS = 86_400_000;
const FIRST_NS = BigInt(Date.parse("0000-01-01T00:00:00Z")) * NS_PER_MS;
const END_NS = BigInt(Date.parse("+010000-01-01T00:00:00Z")) * NS_PER_MS;
const ZONES_KEPT = 1000;
/** Intl is slow. These are paid even for a zone that is kept, so that the budget does not depend on earlier records. */
const ZONE_STEPS = 1000;
const OFFSET_STEPS = 100;

export const floorTo = (ns: bigint, unit: bigint) => ns - (((ns % unit) + unit) % unit);

/** Reads `Z`, `+02`, `+0200` or `+02:00`. */
export function parseOffsetMs(text: string): number {
  const [, sign, hours = 0, minutes = 0, seconds = 0] = /([+-])(\d\d):?(\d\d)?:?(\d\d)?/.exec(text) ?? [];
  return (sign === "-" ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

export class Zone {
  static readonly UTC = Zone.fixed(0);
  private static readonly known = new Map<string, Zone>();
  readonly kind = "timezone";

  private constructor(
    readonly name: string,
    readonly offsetMsAt: (ms: number) => number,
  ) {}

  static fixed(offsetMs: number): Zone {
    return new Zone(offsetMs === 0 ? "UTC" : "", () => offsetMs);
  }

  static named(name: string): Zone {
    if (name === "UTC") return Zone.UTC;
    spend(ZONE_STEPS);
    const zone = Zone.known.get(name) ?? Zone.load(name);
    if (Zone.known.size < ZONES_KEPT) Zone.known.set(name, zone);
    return zone;
  }

  private static load(name: string): Zone {
    try {
      const format = new Intl.DateTimeFormat("en-US", { timeZone: name, timeZoneName: "longOffset" });
      return new Zone(name, (ms) => {
        spend(OFFSET_STEPS);
        return parseOffsetMs(format.format(ms));
      });
    } catch {
      return fail("the time zone is unknown");
    }
  }

  /** The moment at which this zone's clocks show `clockMs`. */
  timeAt(clockMs: number, fractionNs: bigint): Time {
    if (!(Math.abs(clockMs) < 1e7 * DAY_MS)) fail("a time is outside the years 0 to 9999");
    const ms = clockMs - this.offsetMsAt(clockMs - this.offsetMsAt(clockMs));
    return new Time(BigInt(ms) * NS_PER_MS + fractionNs, this);
  }
}

export class Duration {
  readonly kind = "duration";

  constructor(readonly ns: bigint) {
    if (ns !== BigInt.asIntN(64, ns)) fail("a duration is longer than 292 years");
  }
}

export class Time {
  readonly kind = "time";

  constructor(
    /** Since 1970. */
    readonly ns: bigint,
    readonly zone = Zone.UTC,
  ) {
    if (ns < FIRST_NS || ns >= END_NS) fail("a time is outside the years 0 to 9999");
  }

  /** Whole units since 1970. */
  count(unitNs: bigint): bigint {
    return floorTo(this.ns, unitNs) / unitNs;
  }

  get fractionNs(): bigint {
    return this.ns - floorTo(this.ns, NS_PER_SECOND);
  }

  get offsetMs(): number {
    return this.zone.offsetMsAt(Number(this.count(NS_PER_MS)));
  }

  /** A date whose UTC parts are what the zone's clocks show, to the second. */
  get clock(): Date {
    return new Date(Number(this.count(NS_PER_SECOND)) * 1000 + this.offsetMs);
  }
}
