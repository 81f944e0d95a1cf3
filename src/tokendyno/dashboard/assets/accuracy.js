// Eval scores: each series' latest against the pass mark, and all of them in a table.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { select } from "dashboard/controls.js";
import { el } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { axis, narrow, plain, plot } from "dashboard/plot.js";
import { column, csvButton, csvOnly, placeColumns, table } from "dashboard/table.js";
import { color } from "dashboard/theme.js";
import { badge, card, empty, facts, standing } from "dashboard/widgets.js";

const ERRORS_IN_95_PERCENT = 1.96;
const ROW_PIXELS = 30;
const open = ({ id }) => address.go({ point: id });

export async function accuracy() {
  const all = (await api.evals()).map((score) => ({ ...score, series: score.series.label }));
  if (!all.length) {
    return empty(
      "No eval scores yet",
      'Give a recipe an "eval:" section, then run "tokendyno run --evals-only".',
    );
  }
  const [ofModel, models] = narrowed(all, "model", "Model");
  const [scores, tasks] = narrowed(ofModel, "task", "Task");
  const failing = latest(all).filter(({ passed }) => passed === false);
  const note =
    "Each point's latest score, official ones first, with 95% intervals. The dashed line is the pass mark.";
  const asked = [address.get("model"), ofModel.length > 0 && address.get("task")].filter(Boolean);
  return [
    el("div.filters", models, tasks),
    failing.length > 0 &&
      card(
        "Under the mark",
        { note: "Of every model and task, the points whose latest score fails." },
        table([column("model", "Model"), column("task", "Task"), ...COLUMNS], failing, {
          open,
          firstRows: 5,
        }),
      ),
    scores.length
      ? [
          card(`${scores[0].model} on ${scores[0].task}`, { note }, chart(latest(scores))),
          card(
            "All scores",
            { tools: csvButton("evals", COLUMNS, () => scores) },
            table(COLUMNS, scores, { open }),
          ),
        ]
      : empty(`No eval scores for "${asked.join('" on "')}"`, "Pick another above."),
  ];
}

/** The scores with the address's value of a field, or the newest one's, and the control for it. */
function narrowed(scores, name, label) {
  const values = [...new Set(scores.map((score) => score[name]))];
  const chosen = address.get(name) ?? values[0] ?? "";
  const options = values.sort().map((value) => [value, value]);
  const control = select(
    name,
    label,
    options,
    chosen,
    name === "model" ? ["task", "workload", "series"] : [],
  );
  return [scores.filter((score) => score[name] === chosen), control];
}

/** Only a later score of the same point replaces one. Official ones come before a trial's. */
function latest(newestFirst) {
  const pointOf = (s) => JSON.stringify([s.model, s.task, s.series, s.config, s.topology, s.conc]);
  return [...Map.groupBy(newestFirst, pointOf).values()].flatMap((own) => {
    const first = own.find((score) => score.official) ?? own[0];
    const isBeside = (score) => score.imported && first.imported && score.date === first.date;
    return own.filter((score) => score === first || isBeside(score));
  });
}

const result = ({ passed }) => (passed == null ? null : passed ? "passed" : "under the mark");

function chart(scores) {
  const names = [...new Set(scores.map((score) => score.series))].sort();
  const trace = (items, ink, symbol) => ({
    items,
    mode: "markers",
    x: items.map(({ score }) => score),
    y: items.map((item) => names.indexOf(item.series) + offset(item, scores)),
    error_x: {
      array: items.map((s) => ERRORS_IN_95_PERCENT * s.score_se),
      color: `${ink}80`,
      thickness: 1.2,
      width: 0,
    },
    marker: { color: ink, symbol, size: 8 },
  });
  const marks = [...new Set(scores.map((score) => score.pass_mark))].filter((mark) => mark != null);
  const line = { color: color("bad"), width: 1, dash: "4px,4px" };
  const node = plot("fitted", "Eval scores", {
    traces: [
      trace(
        scores.filter(({ passed }) => passed !== false),
        color("series-0"),
        "circle",
      ),
      trace(
        scores.filter(({ passed }) => passed === false),
        color("bad"),
        "x",
      ),
      { x: marks, y: marks.map(() => 0), mode: "markers", opacity: 0 }, // Keeps a margin beside the mark.
    ],
    layout: {
      xaxis: axis("Score", { tickformat: ".1~%" }),
      yaxis: axis("", {
        tickvals: names.map((_, i) => i),
        ticktext: names.map(plain),
        tickfont: { size: narrow() ? 9 : 12, color: color("text") },
        range: [names.length - 0.4, -0.6],
      }),
      shapes: marks.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line })),
    },
    describe: (item) => [
      el("strong", item.series),
      el("p.note", format.arm(item)),
      facts([
        ["Score", format.percent(item.score)],
        ["Standard error", format.percent(item.score_se)],
        ["Questions", item.questions],
        ["Date", item.date],
      ]),
    ],
    open,
  });
  node.style.height = `${110 + ROW_PIXELS * names.length}px`;
  return node;
}

/** Spreads a series' scores over its row, so that their bars stay apart. */
function offset(item, scores) {
  const own = scores.filter(({ series }) => series === item.series);
  return (0.6 * (own.indexOf(item) - (own.length - 1) / 2)) / own.length;
}

const COLUMNS = [
  column("series", "Series"),
  column("score", "Score", { write: format.percent }),
  column("score_se", "Standard error", { write: format.percent }),
  column("questions", "Questions", { write: format.count }),
  column("pass_mark", "Pass mark", { write: format.percent, optional: true }),
  {
    csv: "result",
    label: "Result",
    value: result,
    write: (word) => word && badge(word),
    optional: true,
  },
  ...placeColumns(),
  column("date", "Date"),
  { csv: "standing", label: "Standing", value: standing, write: (word) => badge(word) },
  ...csvOnly("model", "task", "config", "image", "id"),
];
