// Picks each hardware's best series, so that a crowded chart can lead with those.
import { X_AXES, Y_AXES } from "dashboard/figures.js";
import { frontier, interpolate } from "dashboard/frontier.js";
import { knotsOf } from "dashboard/pareto.js";

const CROWDED = 12;
const STOPS = 40;
const LEAST_LEAD = 0.25; // The share of its hardware's range over which a second series must lead.

/** The keys of the curves to lead with, or null if there is room for all. */
export function leaders(curves, x = X_AXES.interactivity) {
  if (curves.length <= CROWDED) return null;
  const groups = [
    ...Map.groupBy(curves, (curve) => (curve.overlaid ? curve.key : curve.series.hw)).values(),
  ];
  return groups.length > 1 ? groups.flatMap((own) => bestOf(own, x)) : null;
}

function bestOf(curves, x) {
  const fronts = curves.map((curve) =>
    frontier(knotsOf(curve, x, Y_AXES.throughput), Boolean(x.high)),
  );
  const xs = fronts.flat().map((knot) => knot.x);
  const [low, high] = [Math.min(...xs), Math.max(...xs)];
  const leads = curves.map(() => 0);
  for (let stop = 0; stop < STOPS; stop++) {
    const at = low * (high / low) ** ((stop + 0.5) / STOPS);
    // As in the calculator, a series that is faster at every point counts with its slowest.
    const nearest = (front) => (x.high ? Math.max(at, front[0]?.x) : Math.min(at, front.at(-1)?.x));
    const heights = fronts.map((front) => interpolate(front, nearest(front)) ?? 0);
    if (Math.max(...heights) > 0) leads[heights.indexOf(Math.max(...heights))] += 1 / STOPS;
  }
  const enough = Math.min(LEAST_LEAD, Math.max(...leads));
  return curves.filter((_, n) => leads[n] >= enough).map((curve) => curve.key);
}
