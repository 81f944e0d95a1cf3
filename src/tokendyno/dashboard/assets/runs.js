// The list of runs, and one run with what became of each of its points.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { el } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { column, csvButton, placeColumns, table } from "dashboard/table.js";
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
  column("first_failure", "First failure", {
    optional: true,
    kind: "prose",
    write: (text) => el("span.clamped", text),
  }),
];

const POINT_COLUMNS = [
  column("status", "Outcome", { write: (word) => badge(word) }),
  column("config", "Config"),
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

function oneRun({ points, ...run }) {
  const overlay = { view: null, run: null, model: null, workload: null, unofficialRun: run.run };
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
      OUTCOMES.map((name) => tile(format.capital(name), format.count(run[name]))),
    ),
    card(
      "Points",
      { note: "Failures first.", tools: csvButton("run", POINT_COLUMNS, () => points) },
      table(POINT_COLUMNS, points),
    ),
  ];
}
