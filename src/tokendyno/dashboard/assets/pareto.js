// A chart of one figure against another: each curve's points, error bars and frontier.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";
import { X_AXES, Y_AXES, moreIsBetter, shown, title } from "dashboard/figures.js";
import * as format from "dashboard/format.js";
import { frontier, interpolate, likelyRange } from "dashboard/frontier.js";
import { swatch } from "dashboard/looks.js";
import { axis, logScale, narrow, plot } from "dashboard/plot.js";
import { color } from "dashboard/theme.js";
import { empty, facts, standing } from "dashboard/widgets.js";

const LONGEST_STRETCH = 1.06; // Of a straight piece of a line, as a ratio along either axis.
const MOST_HALVINGS = 16;
const FEW_POINTS = 24;
const LABELS_IN_LITTLE_ROOM = 10;
const MISSING = {
  price:
    "No price is known for this hardware. Set one in the calculator, or under prices in tokendyno.yaml.",
  kw: "No power figure is known for this hardware.",
};

/** A curve's points that have both figures, as knots `{x, y, point}` in the metrics' own units. */
export function knotsOf(curve, x, y) {
  return curve.points
    .map((point) => ({ x: point.values[x.metric], y: point.values[y.metric], point }))
    .filter((knot) => knot.x > 0 && shown(y, knot.y, curve.hardware) != null);
}

export function pareto(spec, curves, x, y, { logX, logY, frontierOnly }) {
  const drawn = curves.map((curve) => {
    const all = knotsOf(curve, x, y);
    const front = frontier(all, Boolean(x.high), Boolean(y.high));
    return { curve, front, knots: frontierOnly ? front : all };
  });
  const total = drawn.reduce((sum, { knots }) => sum + knots.length, 0);
  if (!total)
    return empty("Nothing to draw", MISSING[y.needs] ?? "No point here has these figures.");
  const few = total <= FEW_POINTS;
  const style = {
    few,
    labels: spec === "large" && !narrow() ? few : total <= LABELS_IN_LITTLE_ROOM,
    bars: few || spec === "large",
    dim: curves.some((curve) => curve.overlaid),
  };
  const dots = drawn.map((one) => markers(one, x, y, style));
  const paths = few ? drawn.flatMap((one) => sweepPaths(one, y)) : [];
  const scale = (log, name) =>
    log ? logScale(dots.flatMap((t) => t[name])) : { rangemode: "tozero" };
  return plot(spec, `${y.label} against ${x.label}`, {
    traces: [...paths, ...drawn.map((one) => line(one, y, style)), ...dots],
    layout: {
      xaxis: axis(title(x), scale(logX, "x")),
      yaxis: axis(spec === "small" ? y.unit : title(y), scale(logY, "y")),
    },
    describe: (item) => describe(item, x, y),
    lines: drawn.map((one) => ({
      heightAt: (at) => heightAt(one, y, at),
      describe: (at) => describeLine(one, x, y, at),
    })),
    open: ({ point }) => address.go({ point: point.id }),
  });
}

const shared = (curve, { dim }) => ({
  legendgroup: curve.key,
  opacity: dim && !curve.overlaid ? 0.7 : 1,
});

const heightAt = ({ curve, front }, y, at) => shown(y, interpolate(front, at), curve.hardware);

/** The line is the calculator's own, in pieces so short that what is read off one is what it says. */
function line(drawn, y, style) {
  const { curve, front } = drawn;
  const isShort = (a, b) => Math.max(a / b, b / a) < LONGEST_STRETCH;
  const upTo = (a, b, left) =>
    !left || (isShort(a, b) && isShort(heightAt(drawn, y, a), heightAt(drawn, y, b)))
      ? [b]
      : [...upTo(a, (a + b) / 2, left - 1), ...upTo((a + b) / 2, b, left - 1)];
  const xs = front.flatMap((knot, i) =>
    i ? upTo(front[i - 1].x, knot.x, MOST_HALVINGS) : [knot.x],
  );
  return {
    ...shared(curve, style),
    mode: "lines",
    x: xs,
    y: xs.map((at) => heightAt(drawn, y, at)),
    line: {
      color: curve.look.color,
      dash: curve.look.dash,
      width: curve.overlaid || style.few ? 2.5 : 1.6,
    },
  };
}

/** Joins an arm's points by concurrency, if some are off the frontier and would float alone. */
function sweepPaths({ curve, front, knots }, y) {
  return [...Map.groupBy(knots, ({ point }) => point.topology).values()]
    .filter((arm) => arm.some((knot) => !front.includes(knot)))
    .map((arm) => ({
      legendgroup: curve.key,
      mode: "lines",
      opacity: 0.45,
      x: arm.map((knot) => knot.x),
      y: arm.map((knot) => shown(y, knot.y, curve.hardware)),
      line: { color: curve.look.color, width: 1.2, dash: "2px,4px" },
    }));
}

function markers({ curve, front, knots }, x, y, style) {
  const { color: ink, symbol } = curve.look;
  const ys = knots.map((knot) => shown(y, knot.y, curve.hardware));
  const slight = !["circle", "square"].includes(symbol); // These shapes cover less at one size.
  const size = (style.few || curve.overlaid ? 10 : 7) + (slight ? 2 : 0) - (narrow() ? 1 : 0);
  const hollow = ({ point }) => standing(point) === "unofficial" && !curve.overlaid;
  // Noise multiplies, so a wide interval reaches further up than down, and never below zero.
  const reach = (values, metric, sign) =>
    values.map(
      (value, i) => sign * value * Math.expm1(sign * knots[i].point.relative_errors[metric]),
    );
  const bars = (values, { metric }) => ({
    array: reach(values, metric, 1),
    arrayminus: reach(values, metric, -1),
    color: `${ink}${style.few ? "b0" : "70"}`,
    thickness: 1,
    visible: style.bars,
    width: style.few ? 3 : 0,
  });
  const xs = knots.map((knot) => knot.x);
  return {
    ...shared(curve, style),
    items: knots.map((knot) => ({ curve, point: knot.point, dominated: !front.includes(knot) })),
    mode: style.labels ? "markers+text" : "markers",
    x: xs,
    y: ys,
    error_x: bars(xs, x),
    error_y: bars(ys, y),
    text: knots.map(({ point }) => format.load(point)),
    textposition: `top ${Boolean(x.high) === moreIsBetter(y) ? "right" : "left"}`,
    cliponaxis: false,
    marker: {
      symbol,
      size: knots.map((knot) => (front.includes(knot) ? size : size - 2)),
      opacity: knots.map((knot) => (front.includes(knot) ? 1 : style.few ? 0.8 : 0.5)),
      color: knots.map((knot) => (hollow(knot) ? color("surface") : ink)),
      line: {
        color: knots.map((knot) => (hollow(knot) ? ink : color("surface"))),
        width: knots.map((knot) => (hollow(knot) ? 2 : 0.75)),
      },
    },
  };
}

function describe({ curve, point, dominated }, x, y) {
  const fact = (figure) => {
    const value = shown(figure, point.values[figure.metric], curve.hardware);
    const error = point.relative_errors[figure.metric];
    const label = figure.write === format.number ? title(figure) : figure.label;
    const margin = error ? el("span.note", ` ±${format.percent(error)}`) : null;
    return [label, value && el("span", figure.write(value), margin)];
  };
  const figures = new Set([y, x, Y_AXES.throughput, X_AXES.interactivity, X_AXES.ttft]);
  const about = [point.date, standing(point), format.plural(point.repeats, "measurement")];
  return [
    el("strong.series", swatch(curve.look), curve.label),
    el("p.note", format.arm(point)),
    facts([...figures].map(fact)),
    el("p.note", [...about, dominated && "off the frontier"].filter(Boolean).join(" · ")),
  ];
}

function describeLine(drawn, x, y, at) {
  const { curve, front } = drawn;
  const range = likelyRange(front, at)?.map((end) => shown(y, end, curve.hardware));
  const value = range
    ?.sort((a, b) => a - b)
    .map((end) => y.write(end))
    .join(" to ");
  return [
    el("strong.series", swatch(curve.look), curve.label),
    facts([
      [title(x), x.write(at)],
      [title(y), y.write(heightAt(drawn, y, at))],
      ["Likely range", value],
    ]),
    el("p.note", `Estimated between measured points${range ? " that are far apart" : ""}`),
  ];
}
