// Draws the view that the address names, and draws it again when the address changes.

import { accuracy } from "dashboard/accuracy.js";
import * as address from "dashboard/address.js";
import * as api from "dashboard/api.js";
import { calculator } from "dashboard/calculator.js";
import { el, fill } from "dashboard/dom.js";
import * as format from "dashboard/format.js";
import { history } from "dashboard/history.js";
import { showPanel } from "dashboard/panel.js";
import { performance } from "dashboard/performance.js";
import { drawPlots, releasePlots } from "dashboard/plot.js";
import { runs } from "dashboard/runs.js";
import * as theme from "dashboard/theme.js";
import { code, empty, link, notice } from "dashboard/widgets.js";

const needingCurves = (view) => (overview) => (overview.charts.length ? view(overview) : welcome());

const VIEWS = {
  performance: { label: "Performance", draw: needingCurves(performance) },
  calculator: { label: "Calculator", draw: needingCurves(calculator) },
  history: { label: "History", draw: needingCurves(history) },
  accuracy: { label: "Accuracy", draw: accuracy },
  runs: { label: "Runs", draw: runs },
};

const main = document.querySelector("main");
let wanted = null;
let turns = 0;

async function draw() {
  theme.apply();
  showPanel(address.get("point"));
  // Opening a point's panel leaves the view behind it alone, zoom and all.
  const state = address.without("point");
  if (state === wanted) return;
  wanted = state;
  const turn = ++turns;
  main.ariaBusy = "true";
  address.mistakes.clear();
  const name = address.choice("view", VIEWS);
  drawTabs(name);
  const afresh = el("a.button", { href: location.pathname }, "Start afresh");
  const content = await contentOf(VIEWS[name]).catch((error) =>
    empty("This cannot be shown", error.message, afresh),
  );
  if (turn !== turns) return;
  await replace(content);
  main.ariaBusy = String(turn !== turns);
}

function drawTabs(name) {
  const tab = ([view, { label }]) => {
    const node = link("a", { view, run: null, point: null }, label);
    node.ariaCurrent = view === name ? "page" : null;
    return node;
  };
  fill(document.querySelector("nav"), Object.entries(VIEWS).map(tab));
}

async function contentOf(view) {
  const overview = await api.overview();
  const { workspace, version, problems, timestamp } = overview;
  document.title = `${view.label} · ${workspace} · tokendyno`;
  fill(document.getElementById("workspace"), workspace);
  const remarks = [
    `tokendyno ${version}`,
    api.offline && `written ${format.time(timestamp)}`,
    !overview.has_catalog &&
      "This folder has no configs/*-master.yaml, so its curves hold only imported results.",
  ];
  fill(document.querySelector("footer"), remarks.filter(Boolean).join(" · "));
  const content = await view.draw(overview);
  const mistakes = [...address.mistakes.values()];
  return [
    problems.length > 0 && notice("warn", "The workspace needs mending", problems),
    mistakes.length > 0 && notice("warn", "Part of the address was passed over", mistakes),
    content,
  ];
}

/** Swaps the view, keeping the focus, what was open, and the legend's scroll. */
async function replace(content) {
  const focused = document.activeElement.id;
  const open = [...main.querySelectorAll("details[open]")].map(({ id }) => id);
  const scrolled = document.getElementById("legend")?.scrollTop;
  releasePlots(main);
  fill(main, content);
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  document.getElementById("legend")?.scrollTo(0, scrolled);
  document.getElementById(focused)?.focus({ preventScroll: true });
  await drawPlots(main);
}

async function welcome() {
  const [made, scores] = await Promise.all([api.runs(), api.evals()]);
  const ways = [
    ["Try a real sweep on this machine's CPU", "tokendyno demo"],
    ["Measure this workspace's configs", "tokendyno run"],
    ["Bring results from another tool", "tokendyno import results/"],
  ];
  return empty(
    "No results to chart yet",
    `Curves appear here once there is a valid measurement.${api.offline ? " Then write the report again." : ""}`,
    el(
      "div.ways",
      ways.map(([what, command]) => el("div", el("p", what), code(command))),
    ),
    made.length > 0 && link("a.button", { view: "runs" }, "See what became of the runs"),
    scores.length > 0 && link("a.button", { view: "accuracy" }, "See the eval scores"),
  );
}

addEventListener("popstate", draw);
addEventListener("recorded", () => (wanted = address.without("point")));
theme.system.addEventListener("change", () => {
  wanted = null;
  draw();
});
document.getElementById("theme").addEventListener("click", theme.toggle);
draw();
