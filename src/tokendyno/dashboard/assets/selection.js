// The curves that the address selects, and the bar of filters that changes it.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { select, selectMany } from "dashboard/controls.js";
import { el } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { hardwareOf } from "dashboard/hardware.js";
import { looksOf, overlayLook } from "dashboard/looks.js";
import { empty, link } from "dashboard/widgets.js";

const upper = (text) => text.toUpperCase();
const FILTERS = [
  ["precision", "Precision", upper],
  ["hw", "Hardware", upper],
  ["framework", "Framework", (text) => text],
];
const OF_ONE_MODEL = ["workload", "date", "hide", "series", ...FILTERS.map(([name]) => name)];

/** The model and workload that the address names, or else the first. */
export function chosenChart(charts) {
  const first = (among, name) => among.find((c) => c[name] === address.get(name)) ?? among[0];
  const { model } = first(charts, "model");
  return first(
    charts.filter((chart) => chart.model === model),
    "workload",
  );
}

export function chartControls(charts, { model, workload }) {
  const models = [...new Set(charts.map((chart) => chart.model))].sort();
  const workloads = charts
    .filter((chart) => chart.model === model)
    .map((chart) => [chart.workload, format.workload(chart.workload)])
    .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  return [
    select(
      "model",
      "Model",
      models.map((name) => [name, name]),
      model,
      OF_ONE_MODEL,
    ),
    select("workload", "Workload", workloads, workload, ["date", "series"]),
  ];
}

/** The selected curves, each with a `key`, a `look` and its `hardware`. */
export async function selection(overview, overlay) {
  const laid = overlay?.charts.length > 0;
  const charts = laid ? overlay.charts : overview.charts;
  const chart = chosenChart(charts);
  const answer = await (laid
    ? api.overlayCurves(overlay.run.run, chart.model, chart.workload)
    : dated(chart));
  const kept = answer.curves.filter(({ series }) =>
    FILTERS.every(([name]) => passes(series, name)),
  );
  const looks = looksOf(kept.filter((curve) => !curve.overlaid).map((curve) => curve.series));
  const overlaid = kept.filter((curve) => curve.overlaid);
  const curves = kept.map((curve) => ({
    ...curve,
    key: `${curve.overlaid ? "run/" : ""}${curve.series.key}`,
    look: curve.overlaid ? overlayLook(overlaid.indexOf(curve)) : looks.get(curve.series.key),
    hardware: hardwareOf(overview, curve.series.hw),
  }));
  const filter = ([name, label, write]) =>
    selectMany(
      name,
      label,
      answer.curves.map(({ series }) => series[name]),
      write,
    );
  const bar = el(
    "div.filters",
    chartControls(charts, chart),
    FILTERS.map(filter),
    !laid && dateControl(answer.dates),
  );
  return { chart, curves, bar };
}

/** A report holds only the days on which something changed, so ask for the last of those. */
async function dated({ model, workload }) {
  const [now, date] = [await api.curves(model, workload, ""), address.get("date")];
  if (!date) return now;
  const day = now.dates.findLast((each) => each <= date);
  return day ? api.curves(model, workload, day) : { ...now, curves: [] };
}

function passes(series, name) {
  const chosen = address.list(name);
  return !chosen.length || chosen.includes(series[name]);
}

function dateControl(dates) {
  const date = address.get("date") ?? "";
  const days = [...new Set([...dates, date].filter(Boolean))].sort().reverse();
  return select("date", "As of", [["", "Now"], ...days.map((day) => [day, day])], date);
}

export function nothingSelected({ has_catalog }) {
  const cleared = Object.fromEntries(OF_ONE_MODEL.slice(1).map((name) => [name, null]));
  if (Object.keys(cleared).some(address.get)) {
    return empty(
      "No points match",
      "The filters leave nothing to draw.",
      link("a.button", cleared, "Clear the filters"),
    );
  }
  return empty(
    has_catalog
      ? "The catalog's current points are not measured yet"
      : "This folder has no catalog",
    'A curve holds only what the catalog declares today. "tokendyno run" measures that; earlier results are in the history.',
    link("a.button", { view: "history" }, "Open the history"),
  );
}
