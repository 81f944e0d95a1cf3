// The first view: throughput against interactivity, the latencies, and the table of points.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { selectFigure, toggle } from "dashboard/controls.js";
import { el } from "dashboard/dom.js";
import { X_AXES, Y_AXES, moreIsBetter, shown } from "dashboard/figures.js";
import * as format from "dashboard/format.js";
import { BASES } from "dashboard/hardware.js";
import { legend, visible } from "dashboard/legend.js";
import { overlayBanner, verdictCards } from "dashboard/overlay.js";
import { knotsOf, pareto } from "dashboard/pareto.js";
import { pointsCard } from "dashboard/points.js";
import { nothingSelected, selection } from "dashboard/selection.js";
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
  const { chart, curves, bar } = await selection(overview, overlay);
  const top = [overlay && overlayBanner(overlay), bar];
  const verdicts = overlay && verdictCards(overlay);
  if (!curves.length) return [top, !overlay && nothingSelected(overview), verdicts];
  const y = Y_AXES[address.choice("y", Y_AXES)];
  const drawn = visible(curves);
  const items = drawn.flatMap((curve) => curve.points.map((point) => ({ curve, point })));
  return [
    top,
    !overlay && items.length > 0 && tiles(items),
    mainCard(chart, curves, items, y),
    verdicts,
    el(
      "div.pair",
      latencyCard("Time to first token", drawn, X_AXES.ttft, y),
      latencyCard("End-to-end latency", drawn, X_AXES.e2el, y),
    ),
    pointsCard(chart, items),
  ];
}

const options = () => ({ logY: address.get("log"), frontierOnly: address.get("frontier") });

/**
 * The address's, or else the first that some point has: old clients give no interactivity, and
 * InferenceX's agentic results have one of their own.
 */
function xAxisFor(items) {
  const usable = (name) => items.some((item) => valueOf(X_AXES[name], item));
  const names = ["e2e-interactivity", ...Object.keys(X_AXES)];
  return (!address.get("x") && names.find(usable)) || address.choice("x", X_AXES);
}

function mainCard({ model, workload }, curves, items, y) {
  const xName = xAxisFor(items);
  const x = X_AXES[xName];
  const tools = [
    selectFigure("y", "Y axis", Y_AXES),
    selectFigure("x", "X axis", X_AXES, xName),
    toggle("log", "Log scale"),
    toggle("frontier", "Frontier only"),
  ];
  const logX = !x.high && address.get("log");
  return card(
    `${model}, ${format.workload(workload)}`,
    { note: `${format.plural(items.length, "point")} in ${visible(curves).length} series`, tools },
    el(
      "div.charted",
      pareto("large", visible(curves), x, y, { ...options(), logX }),
      legend(
        curves.map((curve) => ({
          ...curve,
          label: curve.series.label,
          group: curve.series.hw.toUpperCase(),
        })),
      ),
    ),
    el("p.note", caption(items, x, y)),
  );
}

function caption(items, x, y) {
  const lacking = items.filter((item) => !valueOf(x, item) || valueOf(y, item) == null).length;
  const hollow = items.some(
    ({ curve, point }) => standing(point) === "unofficial" && !curve.overlaid,
  );
  return [
    "Lines are frontiers, and smaller, fainter points lie off them.",
    "Bars are 95% intervals, from repeats or else from an assumed noise.",
    items.some(({ curve }) => curve.series.hw === "cpu") && "A CPU counts as one GPU.",
    hollow && "Hollow points are unofficial.",
    y.needs === "price" &&
      `Prices are the calculator's: ${BASES[address.choice("basis", BASES)].toLowerCase()}.`,
    lacking > 0 && `Left out for want of a figure: ${format.plural(lacking, "point")}.`,
    "Click a point for its details.",
  ]
    .filter(Boolean)
    .join(" ");
}

function latencyCard(heading, curves, x, y) {
  const times = curves.flatMap((curve) => knotsOf(curve, x, y)).map((knot) => knot.x);
  const logX = Math.max(...times) > 10 * Math.min(...times);
  const chart = pareto("small", curves, x, y, { ...options(), logX });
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
    const where = [top.curve.series.label, format.load(top.point)].filter(Boolean).join(" at ");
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
