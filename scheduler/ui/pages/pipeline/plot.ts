import uPlot from "uplot";
import { compact } from "../format.tsx";

const HEIGHT = 170;
const clock = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export interface Stroke {
  /** A custom property, such as --accent. */
  colour: string;
  isDashed?: boolean;
}

/** A canvas knows neither custom properties nor light-dark(), so an element works them out. */
function colourIn(element: HTMLElement, colour: string, alpha = 1) {
  return () => {
    element.style.color = `rgb(from var(${colour}) r g b / ${alpha})`;
    return getComputedStyle(element).color;
  };
}

/** Draws lines over time, and follows the element's width and the theme until it is destroyed. */
export function startPlot(
  element: HTMLElement,
  strokes: Stroke[],
  unit: string,
  onPoint: (index?: number) => void,
): uPlot {
  const axis = {
    stroke: colourIn(element, "--muted"),
    font: `11px ${getComputedStyle(element).fontFamily}`,
    ticks: { show: false },
  };
  const theme = matchMedia("(prefers-color-scheme: dark)");
  const repaint = () => plot.redraw();
  const sizes = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
  function stop() {
    sizes.disconnect();
    theme.removeEventListener("change", repaint);
  }
  const options: uPlot.Options = {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: { y: { range: (_plot, _least, most) => [0, Math.max(1, most * 1.1)] } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 64,
        grid: { show: false },
        values: (_plot, times) => times.map((time) => clock.format(time * 1000)),
      },
      {
        ...axis,
        size: 42,
        // A flat chart has no use for fractions of its one unit.
        space: (_plot, _axis, _least, most) => (most === 1 ? HEIGHT / 2 : 34),
        grid: { stroke: colourIn(element, "--line"), width: 1 },
        values: (_plot, amounts) => amounts.map((amount) => compact(amount) + unit),
      },
    ],
    series: [
      {},
      ...strokes.map(({ colour, isDashed }) => ({
        stroke: colourIn(element, colour),
        width: 1.5,
        points: { show: false },
        ...(isDashed ? { dash: [4, 3] } : { fill: colourIn(element, colour, 0.12) }),
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)], destroy: [stop] },
  };
  const plot = new uPlot(options, [[], ...strokes.map(() => [])], element);
  sizes.observe(element);
  theme.addEventListener("change", repaint);
  return plot;
}
