import { useEffect, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import { type Stroke, startPlot } from "./plot.ts";

interface ChartProps {
  title: string;
  /** In seconds since 1970. */
  times: number[];
  lines: (Stroke & { label: string; values: (number | null)[] })[];
  format(value: number): string;
  /** Follows each number on the axis. */
  unit?: string;
  /** Said over a chart that has only zeros. */
  whenFlat: string;
}

/** Its key gives the latest values, or those under the pointer. */
export function Chart({ title, times, lines, format, unit = "", whenFlat }: ChartProps) {
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number>();
  useEffect(() => {
    plot.current = holder.current && startPlot(holder.current, lines, unit, setPointed);
    return () => plot.current?.destroy();
  }, []);
  useEffect(() => plot.current?.setData([times, ...lines.map(({ values }) => values)]), [times]);
  const peak = Math.max(0, ...lines.flatMap(({ values }) => values.map(Number)));
  return (
    <figure class="card chart">
      <figcaption>
        <div class="row apart">
          <h3>{title}</h3>
          <small>{pointed === undefined ? "" : new Date(times[pointed] * 1000).toLocaleTimeString()}</small>
        </div>
        <div class="row">
          {lines.map(({ label, values, colour, isDashed }) => {
            const value = values.at(pointed ?? -1);
            return (
              <span class="chart-key">
                <i style={{ borderTop: `2px ${isDashed ? "dashed" : "solid"} var(${colour})` }} />
                <small>{label}</small> {typeof value === "number" ? format(value) : "–"}
              </span>
            );
          })}
        </div>
      </figcaption>
      <div ref={holder} role="img" aria-label={`${title} over time. The highest value is ${format(peak)}.`} />
      {peak === 0 && <small class="chart-remark">{whenFlat}</small>}
    </figure>
  );
}
