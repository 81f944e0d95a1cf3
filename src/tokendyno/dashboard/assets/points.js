// The table of the points on a chart.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";
import { TOKENS, Y_AXES, shown } from "dashboard/figures.js";
import * as format from "dashboard/format.js";
import { swatch } from "dashboard/looks.js";
import { RANDOM_SPECULATION } from "dashboard/selection.js";
import { csvButton, placeColumns, table } from "dashboard/table.js";
import { badge, card, standing } from "dashboard/widgets.js";

export const SERIES_COLUMNS = [
  {
    label: "Series",
    csv: "series",
    value: ({ curve }) => curve.series.key,
    write: (_, { curve }) => el("span.series", swatch(curve.look), curve.label),
  },
  ...["hw", "framework", "precision", "spec_decoding"].map((csv) => ({
    csv,
    hidden: true,
    value: ({ curve }) => curve.series[csv],
  })),
  { csv: "random_speculation", hidden: true, value: ({ curve }) => curve.random_speculation },
];

const own = (csv, label, more) => ({
  csv,
  label,
  value: ({ point }) => point[csv] || null,
  ...more,
});

const metric = (csv, label, write) => ({
  csv,
  label,
  write,
  optional: true,
  value: ({ point }) => point.values[csv],
});

const derived = (csv, figure, more) => ({
  csv,
  write: figure.write,
  optional: true,
  value: ({ curve, point }) => shown(figure, point.values[figure.metric], curve.hardware),
  ...more,
});

const COLUMNS = [
  ...SERIES_COLUMNS,
  ...placeColumns(({ point }) => point),
  metric(TOKENS.total.metric, "Input + output tokens/s/GPU", format.number),
  { ...metric(TOKENS.input.metric), hidden: true },
  metric(TOKENS.output.metric, "Output tokens/s/GPU", format.number),
  metric("median_intvty", "Tokens/s/user", format.number),
  metric("median_ttft", "Median TTFT", format.seconds),
  metric("p99_ttft", "p99 TTFT", format.seconds),
  metric("median_e2el", "Median E2EL", format.seconds),
  derived("usd_per_mtok", Y_AXES.cost, { label: "$ per million" }),
  derived("usd_per_mtok_input", Y_AXES["input-cost"], { hidden: true }),
  derived("usd_per_mtok_output", Y_AXES["output-cost"], { hidden: true }),
  derived("tput_per_mw", Y_AXES.megawatt, { hidden: true }),
  derived("provisioned_joules_per_token", Y_AXES.joules, { hidden: true }),
  metric("joules_per_total_token", "Measured J/token", format.number),
  metric("server_kv_usage_max", "Peak KV cache", format.percent),
  metric("server_prefix_hit_rate", "Prefix hits", format.percent),
  metric("ideal_prefix_hit_rate", "Ideal prefix hits", format.percent),
  own("date", "Date"),
  {
    label: "Standing",
    csv: "standing",
    value: ({ point }) => standing(point),
    write: (word) => badge(word),
  },
  ...["repeats", "config", "image", "id"].map((name) => own(name, name, { hidden: true })),
];

/** An item is `{curve, point}`. */
export function pointsCard(chart, items, prices) {
  const marked = items.some(({ curve }) => curve.random_speculation);
  return card(
    "Points",
    {
      note: [prices, marked && RANDOM_SPECULATION].filter(Boolean).join(" "),
      tools: csvButton("points", COLUMNS, () => items, chart),
    },
    table(COLUMNS, items, { open: ({ point }) => address.go({ point: point.id }) }),
  );
}
