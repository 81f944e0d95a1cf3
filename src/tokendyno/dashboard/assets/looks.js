// How each series is drawn. Colour never stands alone: markers and dashes differ too.

import { svg } from "dashboard/dom.js";
import { color } from "dashboard/theme.js";

const COLORS = 9;
const DASHES = ["solid", "5px,3px", "2px,3px", "9px,3px,2px,3px"];
const MARKERS = {
  circle: "M-4,0a4,4 0 1,0 8,0a4,4 0 1,0 -8,0",
  square: "M-3.5,-3.5h7v7h-7z",
  "triangle-up": "M0,-4.5L4.5,3.5H-4.5z",
  diamond: "M0,-5L5,0L0,5L-5,0z",
  "triangle-down": "M0,4.5L4.5,-3.5H-4.5z",
  cross: "M-1.5,-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
  "triangle-right": "M4.5,0L-3.5,4.5V-4.5z",
  "triangle-left": "M-4.5,0L3.5,4.5V-4.5z",
  hourglass: "M4,4H-4L4,-4H-4z",
};
const SYMBOLS = Object.keys(MARKERS);

export const nthLook = (n) => ({
  color: color(`series-${n % COLORS}`),
  symbol: SYMBOLS[(n + Math.floor(n / COLORS)) % SYMBOLS.length],
  dash: "solid",
});

/** A look for each series' key. Where colours run out, they stand for hardware or framework. */
export function looksOf(all) {
  const ranks = (name) => {
    const names = [...new Set(all.map(name))].sort();
    return (series) => names.indexOf(name(series));
  };
  const own = ranks((series) => series.key);
  const framework = ranks((series) => series.framework);
  const variant = ranks((series) => `${series.spec_decoding !== "none"} ${series.precision}`);
  const hue = all.some((series) => series.hw !== all[0].hw) ? ranks((s) => s.hw) : framework;
  const shared = (series) => ({
    color: nthLook(hue(series)).color,
    symbol: SYMBOLS[framework(series) % SYMBOLS.length],
    dash: DASHES[variant(series) % DASHES.length],
  });
  return new Map(all.map((s) => [s.key, all.length > COLORS ? shared(s) : nthLook(own(s))]));
}

export const overlayLook = (n) => ({
  color: color("overlay"),
  symbol: SYMBOLS[(n + 3) % SYMBOLS.length],
  dash: DASHES[n % DASHES.length],
});

export function swatch({ color, symbol, dash }) {
  const line = { d: "M-14,0H14", stroke: color, "stroke-width": 2 };
  if (dash !== "solid") line["stroke-dasharray"] = dash;
  return svg(
    "svg",
    { class: "swatch", viewBox: "-14 -6 28 12", "aria-hidden": "true" },
    svg("path", line),
    svg("path", { d: MARKERS[symbol], fill: color }),
  );
}
