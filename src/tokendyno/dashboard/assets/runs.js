// The list of runs, and one run with what became of each of its points.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { el } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { ANY_CHART } from "dashboard/selection.js";
import { column, csvButton, csvOnly, placeColumns, table } from "dashboard/table.js";
import { tuningCards } from "dashboard/trials.js";
import { badge, card, empty, facts, link, standing, tile } from "dashboard/widgets.js";

const OUTCOMES = ["measured", "reused", "failed", "skipped"];

export async function runs() {
  if (address.get("run")) return oneRun(await api.run(address.get("run")));
  const all = await api.runs();
  if (!all.length) {
    return empty(
      "No runs yet",
      '"tokendyno run" makes one. Imported results belong to no run of this workspace.',
    );
  }
  return card(
    "Runs",
    {
      note: "Newest first. Counts are of points.",
      tools: csvButton("runs", RUN_COLUMNS, () => all),
    },
    table(RUN_COLUMNS, all, { open: ({ run }) => address.go({ run }), firstRows: 50 }),
  );
}

const RUN_COLUMNS = [
  column("run", "Run", { write: (id) => el("code", id) }),
  { csv: "started", label: "Started", value: (run) => format.time(run.started) },
  column("state", "State", { write: (word) => badge(word) }),
  { csv: "standing", label: "Standing", value: standing, write: (word) => badge(word) },
  column("branch", "Branch", { optional: true }),
  column("pull_request", "Pull request", { optional: true }),
  ...OUTCOMES.map((csv) => column(csv, format.capital(csv))),
  { csv: "pending", label: "Pending", optional: true, value: (run) => run.pending || null },
  {
    csv: "retracted",
    label: "Since retracted",
    optional: true,
    value: (run) => run.retracted || null,
  },
  {
    csv: "changes",
    label: "Settings changed",
    optional: true,
    kind: "prose",
    value: (run) => run.changes.join("; ") || null,
    write: (text) => el("span.clamped", text),
  },
  column("first_failure", "First failure", {
    optional: true,
    kind: "prose",
    write: (text) => el("span.clamped", text),
  }),
];

const POINT_COLUMNS = [
  column("status", "Outcome", { write: (word) => badge(word) }),
  column("config", "Config"),
  ...csvOnly("model", "image"),
  column("workload", "Workload", { optional: true }),
  ...placeColumns(),
  column("reason", "Reason", { optional: true, kind: "prose", write: (text) => text }),
  {
    csv: "measurements",
    label: "Measurements",
    value: (point) => point.measurements.join(" "),
    write: (_, point) =>
      point.measurements.map((id) => el("div", link("a", { point: id }, el("code", id)))),
  },
];

const secondsOf = ({ started, finished }) => (Date.parse(finished) - Date.parse(started)) / 1000;

function oneRun({ points, tuning, ...run }) {
  const overlay = { ...ANY_CHART, view: null, run: null, unofficialRun: run.run };
  const retracted = points.filter(({ status }) => status === "retracted").length;
  const count = (name) =>
    retracted ? points.filter(({ status }) => status === name).length : run[name];
  const opening = {
    open: ({ measurements }) => address.go({ point: measurements.at(-1) }),
    opens: ({ measurements }) => measurements.length > 0,
  };
  const tools = [
    link("a.button", { run: null }, "All runs"),
    link("a.button.primary", overlay, "Lay over the official curves"),
  ];
  const about = facts([
    ["State", el("span.badges", badge(run.state), badge(standing(run)))],
    ["Started", format.time(run.started)],
    ["Took", run.finished && format.duration(secondsOf(run))],
    ["Commit", run.commit && `${run.commit}${run.dirty ? ", with uncommitted changes" : ""}`],
    ["Branch", run.branch],
    ["Pull request", run.pull_request],
    ["Conclusion", run.conclusion],
    ["Settings changed", run.changes.join("; ")],
    ["Retracted because", run.retraction],
    [
      "GPU time",
      Object.entries(run.gpu_seconds)
        .map(([use, s]) => `${format.duration(s)} ${use}`)
        .join(", "),
    ],
  ]);
  return [
    card(`Run ${run.run}`, { tools }, about),
    el(
      "div.tiles",
      OUTCOMES.map((name) => tile(format.capital(name), format.count(count(name)))),
      retracted > 0 && tile("Retracted", format.count(retracted)),
    ),
    tuning && tuningCards(tuning),
    card(
      "Points",
      { note: "Failures first.", tools: csvButton("run", POINT_COLUMNS, () => points) },
      table(POINT_COLUMNS, points, opening),
    ),
  ];
}
