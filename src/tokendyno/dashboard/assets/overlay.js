// What is said about a run that lies over the official curves: its banner and its verdicts.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { column, csvButton, placeColumns, table } from "dashboard/table.js";
import { badge, card, link, notice } from "dashboard/widgets.js";

const VERDICTS = ["worse", "better", "inconclusive", "same"];
const METRICS = {
  tput_per_gpu: "Input + output throughput",
  median_intvty: "Interactivity",
  median_ttft: "Median TTFT",
  p99_ttft: "p99 TTFT",
  score: "Eval score",
};

export function overlayBanner({ run, comparison }) {
  const tally = VERDICTS.map((word) => {
    const n = [...comparison.points, ...comparison.accuracy].filter(
      ({ verdict }) => verdict === word,
    ).length;
    return n > 0 && badge(word, `${n} ${word}`);
  });
  const origin = [
    run.pull_request && `pull request ${run.pull_request}`,
    run.branch,
    run.commit?.slice(0, 8),
    format.time(run.started),
  ];
  const heading = el("strong", `Run ${run.run} over the official curves`);
  const failed = run.failed > 0 && badge("failed", `${format.plural(run.failed, "point")} failed`);
  return el(
    "div.banner",
    el("div", heading, el("p.note", origin.filter(Boolean).join(" · "))),
    el("div.badges", tally, failed, run.retraction != null && badge("retracted")),
    el(
      "div.tools",
      link("a.button", { view: "runs", run: run.run }, "Open the run"),
      link("a.button", { unofficialRun: null }, "Remove"),
    ),
  );
}

export function verdictCards({ run, comparison, measurements, images }) {
  const { points, accuracy, frontiers, newly_failing, unpaired, notes, margin } = comparison;
  const changes = [...points, ...accuracy];
  const pairs = [...Map.groupBy(changes, (change) => change.fingerprint).values()].map((own) => ({
    ...own[0],
    changes: Object.fromEntries(own.map((change) => [change.metric, change])),
  }));
  const open = ({ fingerprint }) => address.go({ point: measurements[fingerprint] });
  const reasons = new Set(changes.map(({ reason }) => reason).filter(Boolean));
  const remarks = [...notes, ...[...reasons].map((reason) => `${format.capital(reason)}.`)];
  const alone = unpaired.filter(({ side }) => side === "new");
  const interval = changes.some(({ noise }) => noise === "assumed") ? "interval" : "95% interval";
  const note = `The change from the official value, with its ${interval}. Within ${format.percent(margin)} is the same.`;
  const opens = ({ fingerprint }) => fingerprint in measurements;
  const hasCrashed = run.failed > 0 && !run.measured && !run.reused;
  const noPairs = hasCrashed
    ? "There is nothing to compare, since no point of this run gave a result."
    : run.retraction != null
      ? "There is nothing to compare, since this run is retracted."
      : "No point has an official one to compare with.";
  const csv = [...CSV_COLUMNS, { csv: "image", value: ({ fingerprint }) => images[fingerprint] }];
  return [
    hasCrashed && notice("bad", "Every point that this run tried failed", [run.first_failure]),
    newly_failing.length > 0 &&
      card("Newly failing", {}, table(ALONE_COLUMNS, newly_failing, { open, opens })),
    card(
      "Verdicts",
      { note, tools: pairs.length > 0 && csvButton("verdicts", csv, () => changes) },
      pairs.length > 0 ? table(PAIR_COLUMNS, pairs, { open }) : el("p", noPairs),
      remarks.length > 0 &&
        el(
          "ul.notes",
          remarks.map((text) => el("li", text)),
        ),
    ),
    frontiers.length > 0 &&
      card(
        "Frontiers",
        { note: "Input + output throughput at equal interactivity, where both curves reach." },
        table(FRONTIER_COLUMNS, frontiers),
      ),
    alone.length > 0 && card("Not compared", {}, table(ALONE_COLUMNS, alone, { open, opens })),
  ];
}

const SUBJECT = [column("config", "Config"), column("workload", "Workload"), ...placeColumns()];

const ALONE_COLUMNS = [
  ...SUBJECT,
  column("reason", "Reason", { kind: "prose", write: format.capital }),
];

const CSV_COLUMNS = [
  column("model_prefix", "Model", { csv: "model" }),
  ...SUBJECT,
  ...["metric", "base", "new", "change", "low", "high", "verdict", "reason"].map((name) =>
    column(name),
  ),
];

const PAIR_COLUMNS = [
  {
    label: "Point",
    value: (pair) => `${pair.config} ${pair.workload} ${format.arm(pair)}`,
    write: (_, pair) => [
      pair.config,
      el("div.note.wraps", `${pair.workload} · ${format.arm(pair)}`),
    ],
  },
  ...Object.entries(METRICS).map(([metric, label]) => ({
    label,
    optional: true,
    value: ({ changes }) => changes[metric] && (changes[metric].change ?? 0),
    write: (_, { changes }) => judged(changes[metric]),
  })),
];

const FRONTIER_COLUMNS = [
  column("series", "Series"),
  column("workload", "Workload", {
    write: (name, { axis }) => (axis === "median_intvty" ? name : `${name}, E2E normalized`),
  }),
  column("median_intvty", "Tokens/s/user", { write: format.number }),
  column("base", "Official tokens/s/GPU", { write: format.number }),
  column("new", "This run", { write: format.number }),
  column("change", "Change", { write: (_, change) => judged(change) }),
];

function judged(one) {
  if (!one) return "–";
  const high = one.high < 100 ? format.change(one.high) : "any";
  const interval = one.low != null && `${format.change(one.low)} to ${high}`;
  return [
    el("div", { title: one.reason }, badge(one.verdict), " ", format.change(one.change)),
    el("div.note", interval),
  ];
}
