const numbers = (options: Intl.NumberFormatOptions) => new Intl.NumberFormat("en", options).format;

export const whole = numbers({ maximumFractionDigits: 0 });
export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
export const rate = (perSecond: number) =>
  `${perSecond < 10 ? compact(Number(perSecond.toFixed(2))) : whole(perSecond)}/s`;
export const counted = (count: number, noun: string) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

type Scale<Unit> = [unit: Unit, size: number][];

const SIZES: Scale<string> = [
  ["B", 1],
  ["kB", 1e3],
  ["MB", 1e6],
  ["GB", 1e9],
  ["TB", 1e12],
];
const SPANS: Scale<Intl.RelativeTimeFormatUnit> = [
  ["second", 1000],
  ["minute", 60_000],
  ["hour", 3_600_000],
  ["day", 86_400_000],
];

function inLargestUnit<Unit>(amount: number, scale: Scale<Unit>): [number, Unit] {
  const [unit, size] = scale.findLast(([, size]) => Math.abs(amount) >= size) ?? scale[0];
  return [amount / size, unit];
}

export function size(bytes: number): string {
  const [amount, unit] = inLargestUnit(bytes, SIZES);
  return `${compact(amount)} ${unit}`;
}

export function duration(ms: number): string {
  const [amount, unit] = inLargestUnit(ms, SPANS);
  return numbers({ style: "unit", unit, maximumFractionDigits: 1 })(amount);
}

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const moment = (at: string) => moments.format(new Date(at));

/** How long ago or how soon, with the exact time as a tooltip. */
export function When({ at }: { at: string }) {
  const ms = Date.parse(at) - Date.now();
  const [amount, unit] = inLargestUnit(ms, SPANS);
  return (
    <time dateTime={at} title={moment(at)}>
      {Math.abs(ms) < 5000 ? "just now" : relative.format(Math.round(amount), unit)}
    </time>
  );
}
