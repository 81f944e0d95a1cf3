// The panel that opens on a point: its figures, its launch, its log, and how to reproduce it.

import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { el, fill } from "dashboard/dom.js";
import { FIELD_GROUPS } from "dashboard/fields.js";
import * as format from "dashboard/format.js";
import { breakdown, histograms, percentiles } from "dashboard/latencies.js";
import { drawPlots, releasePlots } from "dashboard/plot.js";
import { RANDOM_SPECULATION } from "dashboard/selection.js";
import { badge, code, facts, link, notice, standing, tile } from "dashboard/widgets.js";

const dialog = document.querySelector("dialog");
const close = () => address.go({ point: null });
let wanted = null;

dialog.addEventListener("cancel", close);
dialog.addEventListener("click", ({ target }) => target === dialog && close());

export async function showPanel(id) {
  wanted = id;
  if (!id) return dialog.close();
  const [heading, body] = await api
    .measurement(id)
    .then(content)
    .catch((error) => [el("h2", "This point cannot be shown"), el("p", error.message)]);
  if (wanted !== id) return;
  releasePlots(dialog);
  const header = el("header", el("div", heading), el("button", { onclick: close }, "Close"));
  fill(dialog, el("div", header, el("div.stack", body))).showModal();
  dialog.focus();
  dialog.scrollTo(0, 0);
  await drawPlots(dialog);
  for (const log of dialog.querySelectorAll(".log pre")) log.scrollTo(0, log.scrollHeight);
}

function section(title, ...body) {
  return body.flat().some(Boolean) && el("section", el("h3", title), body);
}

function content({
  series,
  model,
  workload,
  topology,
  row,
  recorded,
  declared,
  random_speculation,
}) {
  const what = [model, row.task ?? format.workload(workload), format.arm({ ...row, topology })];
  const fault = row.retracted ? "retracted" : !row.valid && "invalid";
  const heading = [
    el("h2.badges", series.label, badge(standing(row)), fault && badge(fault)),
    el("p.note", what.filter(Boolean).join(" · ")),
  ];
  const group = ([title, fields]) =>
    section(
      title,
      facts(
        fields.map(([name, label, write = String]) => [
          label,
          row[name] == null ? null : write(row[name]),
        ]),
      ),
    );
  const { Provenance, ...measured } = FIELD_GROUPS;
  return [
    heading,
    [
      row.retracted && notice("bad", "Retracted", [row.retraction]),
      recorded?.reasons.length > 0 && notice("bad", "Why it is invalid", recorded.reasons),
      recorded?.warnings.length > 0 && notice("warn", "Warnings", recorded.warnings),
      !recorded &&
        !row.valid &&
        !row.retracted &&
        notice("bad", "Why it is invalid", whyInvalid(row)),
      !recorded && random_speculation && el("p.note", RANDOM_SPECULATION.slice(2)),
      recorded?.repeats.length > 1 && repeats(recorded.repeats, row.id),
      row.tput_per_gpu != null && tiles(row),
      section("Latency", recorded && histograms(recorded.histograms), percentiles(row)),
      section("Latency by turn", breakdown("Turn", row.by_turn)),
      section("Latency by context length", breakdown("Tokens", row.by_context)),
      section("Image", row.image ? code(row.image) : el("p.note", "No image recorded.")),
      recorded ? launchSections(recorded) : importedSections(row, declared),
      Object.entries(measured).map(group),
      recorded?.logs.map(logSection),
      group(["Provenance", Provenance]),
    ],
  ];
}

function repeats(ids, shown) {
  const one = (id, n) =>
    link(id === shown ? "a.button.primary" : "a.button", { point: id }, String(n + 1));
  return el(
    "div.badges",
    ids.map(one),
    el("span.note", "These figures are of one repeat. Charts show the mean of all."),
  );
}

const tiles = (row) =>
  el(
    "div.tiles",
    tile("Input + output", format.number(row.tput_per_gpu), null, "tokens/s/GPU"),
    tile("Interactivity", format.number(row.median_intvty), null, "tokens/s/user"),
    tile("TTFT", format.seconds(row.median_ttft), null, "median"),
    tile("End to end", format.seconds(row.median_e2el), null, "median"),
  );

function whyInvalid({ messages }) {
  const told = Object.values(messages ?? {});
  return told.length ? told : ["Its file shows failed requests, or no throughput or score."];
}

function importedSections(row, declared) {
  const said = el("p.note", "An imported row has no command, log or record of each request.");
  if (!declared) {
    const how =
      "No config here has this model and series. Add one from the server's command, and run it.";
    return [
      section("Config", el("p", row.config ?? "None is recorded.")),
      section(
        "How to measure it",
        said,
        el("p.note", how),
        code("tokendyno config add KEY --command '...'"),
      ),
    ];
  }
  const { config, is_exact, command } = declared;
  const match = is_exact ? "has this very point" : "has this series, but not this very point";
  return [
    section("Config", el("p", el("code", config), ` ${match} today.`)),
    section("How to measure it", said, code(command)),
  ];
}

function launchSections({ command, environment, reproduce }) {
  const roles = Object.entries(environment);
  const variables = ([role, values]) => [
    roles.length > 1 && el("p.note", role),
    code(
      Object.entries(values)
        .map(([name, value]) => `${name}=${value}`)
        .join("\n"),
    ),
  ];
  return [
    section("Command", command.length > 0 && code(command.join("\n"))),
    section(
      "Environment",
      roles.length ? roles.map(variables) : el("p.note", "Its recipe sets no variable."),
    ),
    section("How to reproduce it", code(reproduce.join("\n"))),
  ];
}

const logSection = ({ name, tail, truncated }) =>
  section(truncated ? `The end of ${name}` : name, el("div.log", code(tail || "(empty)")));
