// One series over time, with its steps and the changelog entries that name it.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { isOn, select, selectFigure, toggle } from "dashboard/controls.js";
import { el } from "dashboard/dom.js";
import { X_AXES, Y_AXES, title } from "dashboard/figures.js";
import * as format from "dashboard/format.js";
import { legend, visible } from "dashboard/legend.js";
import { nthLook } from "dashboard/looks.js";
import { axis, logScale, plot } from "dashboard/plot.js";
import { chartControls, chosenChart, unknownChart } from "dashboard/selection.js";
import { csvButton } from "dashboard/table.js";
import { color } from "dashboard/theme.js";
import { badge, card, empty, facts, outside, standing } from "dashboard/widgets.js";

const { interactivity, ttft, e2el } = X_AXES;
const FIGURES = {
  throughput: Y_AXES.throughput,
  interactivity,
  ttft,
  "p99-ttft": X_AXES["p99-ttft"],
  e2el,
};
const UNDATED = 'These results have no date. "tokendyno import --date" gives files one.';
const HOUR_MS = 3_600_000;

export async function history(overview) {
  const chart = chosenChart(overview.charts);
  if (!chart) return unknownChart(overview.charts);
  const past = await pastOf(chart, address.get("series"));
  const { series } = past;
  const figure = FIGURES[address.choice("figure", FIGURES)];
  const steps = past.steps
    .filter((step) => step.metric === figure.metric)
    .map((step) => ({
      ...step,
      verdict: step.change > 0 === Boolean(figure.high) ? "better" : "worse",
    }));
  const options = past.all_series.map(({ key, label }) => [key, label]);
  return [
    el(
      "div.filters",
      chartControls(overview.charts, chart),
      select("series", "Series", options, series.key, ["hide"]),
      selectFigure("figure", "Figure", FIGURES),
    ),
    chartCard(chart, past, figure, steps),
    eventsCard(past, steps),
  ];
}

async function pastOf({ model, workload }, series) {
  const usual = await api.history(model, workload, "");
  if (!series || series === usual.series.key) return usual;
  if (usual.all_series.some(({ key }) => key === series))
    return api.history(model, workload, series);
  address.mistakes.set(
    "series",
    `This chart has no series ${series}. This shows ${usual.series.key}.`,
  );
  return usual;
}

function chartCard(chart, past, figure, steps) {
  const lines = past.lines.map((line, n) => {
    const label = [format.load(line), line.topology, line.config].filter(Boolean).join(" · ");
    const points = line.points.filter((point) => point.values[figure.metric] > 0);
    return { ...line, points, label, key: label, look: nthLook(n) };
  });
  const items = visible(lines).flatMap((line) => line.points.map((point) => ({ line, point })));
  const named = { csv: "series", value: () => past.series.key };
  const tools = [
    toggle("log", "Log scale"),
    csvButton("history", [named, ...CSV], () => items, chart),
  ];
  const note = `${format.plural(past.sweeps, "sweep")}, ${format.plural(steps.length, "step")}`;
  const drawn = items.length
    ? timeChart(
        visible(lines),
        past.changelog.filter(({ timestamp }) => timestamp),
        figure,
        steps,
      )
    : empty("Nothing to draw", past.sweeps ? "No point here has this figure." : UNDATED);
  return card(
    past.series.label,
    { note, tools },
    el("div.charted", drawn, legend(lines)),
    el(
      "p.note",
      "A line for each topology and concurrency. Dashed lines mark steps, and triangles on the time axis are changelog entries. Hollow points are unofficial.",
    ),
  );
}

const CSV = [
  { csv: "timestamp", value: ({ point }) => point.timestamp },
  ...["topology", "conc", "request_rate"].map((csv) => ({ csv, value: ({ line }) => line[csv] })),
  ...Object.values(FIGURES).map(({ metric }) => ({
    csv: metric,
    value: ({ point }) => point.values[metric],
  })),
  ...["config", "image", "id"].map((csv) => ({ csv, value: ({ point }) => point[csv] })),
];

const iso = (ms) => new Date(ms).toISOString();

function timeChart(lines, changes, figure, steps) {
  const traces = lines.flatMap((line) =>
    [true, false].map((trend) => lineTrace(line, figure, trend)),
  );
  const dated = [...lines.flatMap((line) => line.points), ...changes];
  const times = dated.map(({ timestamp }) => Date.parse(timestamp));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const margin = Math.max(0.04 * (last - first), HOUR_MS);
  const scale = isOn("log") ? logScale(traces.flatMap((t) => t.y)) : { rangemode: "tozero" };
  return plot("large", `${figure.label} over time`, {
    traces: [...traces, changesTrace(changes)],
    layout: {
      margin: { l: 8, r: 12, t: 44, b: 8 },
      xaxis: axis("UTC", {
        type: "date",
        range: [iso(first - margin), iso(last + margin)],
        ticklen: 12,
        layer: "below traces",
      }),
      yaxis: axis(title(figure), scale),
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      shapes: steps.map(stepLine),
      annotations: steps.map(stepLabel),
    },
    describe: ({ line, point, entry }) =>
      entry
        ? [
            el("strong", format.day(entry.timestamp)),
            entry.description.map((text) => el("p", text)),
          ]
        : [
            el("strong", format.arm(line)),
            facts([
              [title(figure), format.number(point.values[figure.metric])],
              ["Image", point.image ?? "not recorded"],
            ]),
            el("p.note", `${format.time(point.timestamp)} · ${standing(point)}`),
          ],
    open: ({ point }) => point && address.go({ point: point.id }),
  });
}

/** Trials beside official results are drawn, but the line passes them by. */
function lineTrace(line, figure, trend) {
  const { color: ink, symbol } = line.look;
  const points = line.points.filter((point) => point.trend === trend);
  const fills = points.map((point) => (standing(point) === "unofficial" ? color("surface") : ink));
  return {
    items: points.map((point) => ({ line, point })),
    legendgroup: line.key,
    mode: trend ? "lines+markers" : "markers",
    x: points.map((point) => point.timestamp),
    y: points.map((point) => point.values[figure.metric]),
    line: { color: ink, width: 1.6, shape: "hv" },
    marker: { symbol, size: 8, color: fills, line: { color: ink, width: 1.5 } },
  };
}

const changesTrace = (changes) => ({
  items: changes.map((entry) => ({ entry })),
  name: "changelog",
  mode: "markers",
  x: changes.map((entry) => entry.timestamp),
  y: changes.map(() => 0),
  yaxis: "y2",
  cliponaxis: false,
  marker: { symbol: "triangle-up", size: 14, color: color("text") },
});

const stepColor = ({ verdict }) => color(verdict === "better" ? "good" : "bad");

const stepLine = (step) => ({
  type: "line",
  layer: "below",
  x0: step.timestamp,
  x1: step.timestamp,
  yref: "paper",
  y0: 0,
  y1: 1,
  line: { color: stepColor(step), width: 1, dash: "4px,4px" },
});

const stepLabel = (step, n) => ({
  text: format.change(step.change),
  x: step.timestamp,
  yref: "paper",
  y: 1,
  yanchor: "bottom",
  yshift: 16 * (n % 2),
  showarrow: false,
  font: { color: stepColor(step), weight: 600 },
});

function eventsCard({ lines, changelog, images }, steps) {
  const step = ({ change, verdict, measurement, moved, compared }) => {
    const line = lines.find(({ points }) => points.some(({ id }) => id === measurement));
    const others =
      compared > 1
        ? `; ${moved} of ${compared} points moved so`
        : ", the only point that was measured before";
    const where = line
      ? `at ${format.arm(line)}${others}`
      : `for the whole series, as the median of ${compared} points`;
    return [el("strong", format.change(change)), ` (${verdict}) ${where}`];
  };
  const entry = ({ description, pr_link }) => [
    description.map((text) => el("p", text)),
    /\d$/.test(pr_link) && outside(pr_link, `Pull request ${/\d+$/.exec(pr_link)}`),
  ];
  const events = [
    ...steps.map((s) => [s.timestamp, badge(s.verdict, "step"), step(s)]),
    ...images.map(imageEvent),
    ...changelog.toReversed().map((each) => [each.timestamp, badge("changelog"), entry(each)]),
  ].sort(([a], [b]) => (b ?? "").localeCompare(a ?? ""));
  const item = ([time, kind, body]) =>
    el("li", el("time", time ? format.day(time) : "undated"), el("div", kind), el("div", body));
  const none = el("p.note", "No step, new image or changelog entry yet.");
  const unrecorded = !images.length && el("p.note", "Image not recorded.");
  const note =
    changelog.some(({ timestamp }) => !timestamp) &&
    "Changelog entries take their dates from git, which lacks some.";
  return card(
    "What changed",
    { note },
    events.length ? el("ol.events", events.map(item)) : none,
    unrecorded,
  );
}

function imageEvent({ timestamp, image, is_change, after_unrecorded }) {
  if (is_change) return [timestamp, badge("image"), el("code", image)];
  const before = after_unrecorded
    ? "Image not recorded before this day. The first on record is "
    : "It began on ";
  return [timestamp, badge("record"), [before, el("code", image)]];
}
