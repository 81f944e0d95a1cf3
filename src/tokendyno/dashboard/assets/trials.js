// A tuning's trials, and which settings mattered.
import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { column, csvButton, table } from "dashboard/table.js";
import { color } from "dashboard/theme.js";
import { badge, card } from "dashboard/widgets.js";

export function tuningCards({ config, trials, effects = {} }) {
  const rows = trials.map((trial, n) => ({
    measurements: [],
    ...trial,
    config,
    trial: n || "today",
  }));
  const names = [...new Set(trials.flatMap(({ settings }) => Object.keys(settings)))];
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const columns = [
    column("trial", "Trial"),
    ...names.map((name) => ({
      csv: name,
      label: name,
      value: ({ settings }) => text(settings[name]),
    })),
    column("change", "Throughput per GPU", { write: format.change }),
    column("status", "Outcome", { write: (word) => badge(word) }),
    column("reason", "Reason", { optional: true, kind: "prose" }),
    column("config", "Config", { hidden: true }),
  ];
  const note =
    "Changes are from today's settings. A stopped trial's is at the loads that it had, and the best is flattered: the proof is the figure to quote.";
  return [
    Object.keys(effects).length > 0 && effectsCard(Object.entries(effects)),
    card(
      "Trials",
      { note, tools: csvButton("trials", columns, () => rows) },
      table(columns, rows, {
        open: ({ measurements }) => address.go({ point: measurements[0] }),
        opens: ({ measurements }) => measurements.length > 0,
        firstRows: Infinity,
      }),
    ),
  ];
}

function effectsCard(effects) {
  const most = Math.max(...effects.map(([, loss]) => loss));
  const bar = (loss) => {
    const style = { width: `${(100 * loss) / most}%`, background: color("series-0") };
    return el(
      "span.barred",
      el("span", format.percent(loss)),
      el("span.bar", el("span", { style })),
    );
  };
  const columns = [
    { label: "Setting", value: ([name]) => name },
    { label: "Loss at its worst value", value: ([, loss]) => loss, write: bar },
  ];
  const note = "What the best trial would lose by one setting, as the search's model estimates it.";
  return card("Which settings mattered", { note }, table(columns, effects));
}
