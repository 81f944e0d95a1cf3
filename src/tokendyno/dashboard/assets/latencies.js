// One measurement's latencies: histograms, percentiles, and a trace's breakdowns.

import { el } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { axis, plot } from "dashboard/plot.js";
import { column, table } from "dashboard/table.js";
import { color } from "dashboard/theme.js";

const NAMES = { ttft: "TTFT", tpot: "TPOT", itl: "ITL", e2el: "End to end" };

export function histograms(all) {
  return all.length > 0 && el("div.trio", all.map(histogram));
}

function histogram({ metric, edges, counts }) {
  const [scale, unit] = edges.at(-1) < 1 ? [1000, "ms"] : [1, "s"];
  const x = counts.map((_, i) => (scale * (edges[i] + edges[i + 1])) / 2);
  return plot("tiny", `Requests by ${NAMES[metric]}`, {
    traces: [{ type: "bar", x, y: counts, marker: { color: color("series-0") } }],
    layout: {
      bargap: 0.12,
      dragmode: false,
      xaxis: axis(`${NAMES[metric]} (${unit})`, { showgrid: false, nticks: 5, tickangle: 0 }),
      yaxis: axis(metric === "ttft" ? "Requests" : "", {
        dtick: Math.ceil(Math.max(...counts) / 2),
      }),
    },
  });
}

export function percentiles(row) {
  const statistic = (name) => ({
    label: name,
    optional: true,
    value: (metric) => row[`${name}_${metric}`],
    write: format.seconds,
  });
  const metrics = Object.keys(NAMES).filter((metric) => row[`median_${metric}`] != null);
  const columns = [
    { label: "", value: (metric) => NAMES[metric] },
    ...["mean", "median", "p90", "p99", "p99.9"].map(statistic),
  ];
  return metrics.length > 0 && table(columns, metrics);
}

export function breakdown(label, groups) {
  const time = (name, heading) => column(name, heading, { write: format.seconds });
  const span = (from, { to }) =>
    from === to ? format.count(from) : `${format.count(from)} to ${format.count(to)}`;
  const columns = [
    column("from", label, { write: span }),
    column("requests", "Requests", { write: format.count }),
    time("median_ttft", "Median TTFT"),
    time("p90_ttft", "p90 TTFT"),
    time("median_tpot", "Median TPOT"),
    time("median_e2el", "Median E2EL"),
  ];
  return Array.isArray(groups) && groups.length > 0 && table(columns, groups);
}
