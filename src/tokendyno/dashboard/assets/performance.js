// The first view: throughput against interactivity, the latencies, and the table of points.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { isOn, selectFigure, toggle } from "dashboard/controls.js";
import { el } from "dashboard/dom.js";
import { X_AXES, Y_AXES, moreIsBetter, shown } from "dashboard/figures.js";
import * as format from "dashboard/format.js";
import { pricesNote } from "dashboard/hardware.js";
import { leaders } from "dashboard/leaders.js";
import { legend, unhidden, visible } from "dashboard/legend.js";
import { overlayBanner, verdictCards } from "dashboard/overlay.js";
import { knotsOf, pareto } from "dashboard/pareto.js";
import { pointsCard } from "dashboard/points.js";
import { RANDOM_SPECULATION, selection } from "dashboard/selection.js";
import { card, notice, standing, tile } from "dashboard/widgets.js";

export async function performance(overview) {
  const id = address.get("unofficialRun");
  const overlay = id && (await api.overlay(id).catch((error) => error));
  if (overlay instanceof Error) {
    return [
      notice("bad", "That run cannot be shown", [overlay.message]),
      await page(overview, null),
    ];
  }
  return page(overview, overlay);
}

async function page(overview, overlay) {
  const { chart, curves: all, bar, refusal } = await selection(overview, overlay);
  const [banner, verdicts] = overlay ? [overlayBanner(overlay), verdictCards(overlay)] : [];
  if (refusal || !all.length) return [banner, refusal || bar, verdicts];
  const items = unhidden(all).flatMap((curve) => curve.points.map((point) => ({ curve, point })));
  const [x, y] = [xAxisFor(items), address.choice("y", Y_AXES)];
  const leading = leaders(all, X_AXES[x]);
  const isHeld = ({ key }) => Boolean(leading) && !isOn("all") && !leading.includes(key);
  const curves = all.map((curve) => ({
    ...curve,
    group: curve.series.hw.toUpperCase(),
    held: isHeld(curve),
  }));
  const prices = pricesNote(overview, all);
  return [
    banner,
    bar,
    !overlay && items.length > 0 && tiles(items),
    mainCard(chart, curves, { x, y, prices, isCrowded: Boolean(leading) }),
    verdicts,
    el(
      "div.pair",
      latencyCard("Time to first token", visible(curves), X_AXES.ttft, Y_AXES[y]),
      latencyCard("End-to-end latency", visible(curves), X_AXES.e2el, Y_AXES[y]),
    ),
    pointsCard(chart, items, prices),
  ];
}

/** Costs span decades, so they start on a logarithmic scale. */
const usuallyLog = (y) => y.needs === "price";
const options = (y) => ({ logY: isOn("log", usuallyLog(y)), frontierOnly: isOn("frontier") });

/**
 * The address's, or else the first that some point has: old clients give no interactivity, and
 * InferenceX's agentic results have one of their own.
 */
function xAxisFor(items) {
  const usable = (name) => items.some((item) => valueOf(X_AXES[name], item));
  const names = ["e2e-interactivity", ...Object.keys(X_AXES)];
  return (!address.get("x") && names.find(usable)) || address.choice("x", X_AXES);
}

function mainCard({ model, workload }, curves, asked) {
  const [x, y, drawn] = [X_AXES[asked.x], Y_AXES[asked.y], visible(curves)];
  const items = drawn.flatMap((curve) => curve.points.map((point) => ({ curve, point })));
  const tools = [
    selectFigure("y", "Y axis", Y_AXES),
    selectFigure("x", "X axis", X_AXES, asked.x),
    toggle("log", "Log scale", usuallyLog(y)),
    toggle("frontier", "Frontier only"),
    asked.isCrowded && toggle("all", "All series"),
  ];
  const logX = !x.high && options(y).logY;
  const count = `${format.plural(items.length, "point")} in ${drawn.length} series`;
  const note = curves.some(({ held }) => held)
    ? `Each hardware's best: ${count} of ${curves.length}`
    : count;
  return card(
    `${model}, ${format.workload(workload)}`,
    { note, tools },
    el("div.charted", pareto("large", drawn, x, y, { ...options(y), logX }), legend(curves)),
    el("p.note", caption(items, x, y, asked.prices)),
  );
}

function caption(items, x, y, prices) {
  const lacking = items.filter((item) => !valueOf(x, item) || valueOf(y, item) == null).length;
  const hollow = items.some(
    ({ curve, point }) => standing(point) === "unofficial" && !curve.overlaid,
  );
  return [
    "Lines are frontiers, and smaller, fainter points lie off them.",
    "Bars are 95% intervals, from repeats or else from an assumed noise.",
    items.some(({ curve }) => curve.series.hw === "cpu") && "A CPU counts as one GPU.",
    hollow && "Hollow points are unofficial.",
    y.needs === "price" && prices,
    lacking > 0 && `Left out for want of a figure: ${format.plural(lacking, "point")}.`,
    "Point at a line to read it, and click a point for its details. Drag to zoom, and double-click to undo that.",
    items.some(({ curve }) => curve.random_speculation) && RANDOM_SPECULATION,
  ]
    .filter(Boolean)
    .join(" ");
}

function latencyCard(heading, curves, x, y) {
  const times = curves.flatMap((curve) => knotsOf(curve, x, y)).map((knot) => knot.x);
  const logX = Math.max(...times) > 10 * Math.min(...times);
  const chart = pareto("small", curves, x, y, { ...options(y), logX });
  return card(heading, { note: y.label }, chart);
}

const valueOf = (figure, { curve, point }) =>
  shown(figure, point.values[figure.metric], curve.hardware);

function tiles(items) {
  const best = (label, figure, unit) => {
    const known = items.filter((item) => valueOf(figure, item) != null);
    if (!known.length) return null;
    const sign = moreIsBetter(figure) ? 1 : -1;
    const top = known.reduce((a, b) =>
      sign * valueOf(figure, b) > sign * valueOf(figure, a) ? b : a,
    );
    const where = [top.curve.label, format.load(top.point)].filter(Boolean).join(" at ");
    return tile(label, figure.write(valueOf(figure, top)), unit, where);
  };
  return el(
    "div.tiles",
    best("Peak throughput, input + output", Y_AXES.throughput, "tokens/s/GPU"),
    best("Best interactivity", X_AXES.interactivity, "tokens/s/user"),
    best("Lowest median TTFT", X_AXES.ttft),
    best("Lowest cost, input + output", Y_AXES.cost, "per million") ??
      best("Lowest end-to-end latency", X_AXES.e2el),
  );
}
