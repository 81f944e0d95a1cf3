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
const NARROWING = ["date", "hide", "show", "series", ...FILTERS.map(([name]) => name)];
const OF_ONE_MODEL = ["workload", ...NARROWING];
const cleared = (names) => Object.fromEntries(names.map((name) => [name, null]));

/** The changes of address that leave nothing of one chart's choices. */
export const ANY_CHART = cleared(["model", ...OF_ONE_MODEL]);
export const RANDOM_SPECULATION =
  "* Speculative decoding on random prompts, whose drafts are accepted at another rate than real text's.";

/** The model and workload that the address names, or the first if it names none; else undefined. */
export function chosenChart(charts) {
  const fits = (chart, name) => [null, chart[name]].includes(address.get(name));
  return charts.find((chart) => fits(chart, "model") && fits(chart, "workload"));
}

/** The controls and the message for an address that names no chart. */
export function unknownChart(charts) {
  const [model, workload] = [address.get("model"), address.get("workload")];
  const isModel = model && !charts.some((chart) => chart.model === model);
  const what = isModel
    ? `the model "${model}"`
    : `the workload "${workload}"${model ? ` of ${model}` : ""}`;
  return [
    el("div.filters", chartControls(charts, { model: model ?? "", workload: workload ?? "" })),
    empty(
      `No results for ${what}`,
      "Pick another above.",
      link("a.button", ANY_CHART, "Show the first chart"),
    ),
  ];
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

/** The selected curves, each with a `key`, a `label`, a `look` and its `hardware`; or a `refusal`. */
export async function selection(overview, overlay) {
  const laid = overlay?.charts.length > 0;
  const charts = laid ? overlay.charts : overview.charts;
  const chart = chosenChart(charts) ?? (laid && charts[0]);
  if (!chart) return { refusal: unknownChart(charts) };
  if (!chosenChart(charts)) {
    address.mistakes.set(
      "model",
      "This run has no points of that model and workload, so this shows its own.",
    );
  }
  const answer = await (laid
    ? api.overlayCurves(overlay.run.run, chart.model, chart.workload)
    : dated(chart));
  const kept = answer.curves.filter(
    ({ series, overlaid }) => overlaid || FILTERS.every(([name]) => passes(series, name)),
  );
  // Looks are dealt before any filter, so that a series keeps its own.
  const dealt = [...answer.curves, ...(answer.today ?? [])].filter((curve) => !curve.overlaid);
  const looks = looksOf([...new Map(dealt.map(({ series }) => [series.key, series])).values()]);
  const overlaid = kept.filter((curve) => curve.overlaid);
  const curves = kept.map((curve) => ({
    ...curve,
    key: `${curve.overlaid ? "run/" : ""}${curve.series.key}`,
    label: `${curve.series.label}${curve.random_speculation ? " *" : ""}`,
    look: curve.overlaid ? overlayLook(overlaid.indexOf(curve)) : looks.get(curve.series.key),
    hardware: hardwareOf(overview, curve),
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
  const isEmpty = !curves.length && !overlay;
  return {
    chart,
    curves,
    bar,
    refusal: isEmpty && [bar, nothingSelected(overview, chart, answer)],
  };
}

/** A report holds only the days on which something changed, so ask for the last of those. */
async function dated({ model, workload }) {
  const [now, date] = [await api.curves(model, workload, ""), address.get("date")];
  if (!date) return now;
  const day = isDay(date) && now.dates.findLast((each) => each <= date);
  const then = day ? await api.curves(model, workload, day) : { ...now, curves: [] };
  return { ...then, today: now.curves };
}

const isDay = (text) => new Date(text).toJSON()?.slice(0, 10) === text;

function passes(series, name) {
  const chosen = address.list(name);
  return !chosen.length || chosen.includes(series[name]);
}

function dateControl(dates) {
  const date = address.get("date") ?? "";
  const days = [...new Set([...dates, date].filter(Boolean))].sort().reverse();
  return select("date", "As of", [["", "Now"], ...days.map((day) => [day, day])], date);
}

function nothingSelected({ has_catalog }, chart, { dates }) {
  const [date, clear] = [
    address.get("date"),
    link("a.button", cleared(NARROWING), "Clear the filters"),
  ];
  if (date && !isDay(date)) return empty(`"${date}" is no date`, "Write it as 2026-03-25.", clear);
  if (chart.has_curve) {
    const why =
      date && date < dates[0]
        ? `The first result is from ${dates[0]}.`
        : "The filters leave nothing to draw.";
    return empty("No points match", why, clear);
  }
  const [title, text] = chart.is_declared
    ? ["The catalog's current points are not measured yet", '"tokendyno run" measures them.']
    : [
        has_catalog ? "No config has this model and workload today" : "This folder has no catalog",
        "",
      ];
  return empty(
    title,
    `${text} A curve holds only what the catalog declares today. Other results are in the history.`,
    link("a.button", { view: "history" }, "Open the history"),
  );
}
