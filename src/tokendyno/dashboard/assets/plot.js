// The one place that talks to plotly: the shared look, tooltips and clicks.

import { el, fill } from "dashboard/dom.js";
import { color } from "dashboard/theme.js";

const pending = new WeakMap();
const tooltip = document.body.appendChild(el("div.tooltip", { hidden: true }));
const hideTooltip = () => (tooltip.hidden = true);
addEventListener("popstate", hideTooltip);
addEventListener("scroll", hideTooltip);

/** Plotly reads tags in its labels, so text from results goes through this first. */
export const plain = (text) => text.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);

export const narrow = () => innerWidth < 640;

export const axis = (title, more = {}) => ({
  title: { text: title, font: { size: narrow() ? 11 : 12 }, standoff: 12 },
  gridcolor: color("grid"),
  linecolor: color("border"),
  zeroline: false,
  separatethousands: true,
  automargin: true,
  ticks: "outside",
  tickcolor: "rgba(0,0,0,0)",
  ...more,
});

/** A logarithmic axis whose ticks are round numbers, written in full. */
export function logScale(values) {
  const decades = Math.log10(Math.max(...values) / Math.min(...values));
  if (decades < 1) return { type: "log", nticks: 6, tickformat: ",~r" };
  const steps = decades > 3.5 ? [1] : decades > 2 ? [1, 3] : [1, 2, 5];
  const tickvals = Array.from({ length: 16 }, (_, i) => steps.map((s) => +`${s}e${i - 6}`)).flat();
  return { type: "log", tickvals, tickformat: ",~r" };
}

/**
 * An element that `drawPlots` turns into a chart once it is on the page and has a size.
 * `describe` and `open` get the entry of a trace's `items` that the pointer is on.
 */
export function plot(spec, label, { traces, layout, describe, open }) {
  const node = el(`div.plot.${spec}`, { role: "img", "aria-label": label });
  const itemAt = ({ points: [point] }) => traces[point.curveNumber].items[point.pointNumber];
  const data = traces.map(({ items, ...trace }) => ({
    hoverinfo: items ? "none" : "skip",
    ...trace,
  }));
  pending.set(node, async () => {
    await Plotly.newPlot(node, data, { ...sharedLayout(), ...layout }, CONFIG);
    if (!node.isConnected) return;
    if (describe) node.on("plotly_hover", (e) => showTooltip(node, describe(itemAt(e)), e.event));
    if (open) node.on("plotly_click", (event) => open(itemAt(event)));
    node.on("plotly_unhover", () => {
      node.classList.remove("pointing");
      hideTooltip();
    });
  });
  return node;
}

/** One at a time, with a pause in which the browser can show the first. */
export async function drawPlots(root) {
  for (const node of root.querySelectorAll(".plot")) {
    if (!node.isConnected) return;
    await pending.get(node)();
    await new Promise((resume) => setTimeout(resume));
  }
}

export const releasePlots = (root) => root.querySelectorAll(".plot").forEach(Plotly.purge);

/** Fades the traces of all other `legendgroup`s, if any is named. Plotly itself is too slow at it. */
export function highlight(groups) {
  for (const node of document.querySelectorAll("main .plot .trace")) {
    const { legendgroup } = node.__data__[0].trace;
    node.classList.toggle("faded", groups.length > 0 && !groups.includes(legendgroup));
  }
}

const CONFIG = { responsive: true, displayModeBar: false, showTips: false };

const sharedLayout = () => ({
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: color("muted") },
  margin: { l: 8, r: 12, t: 12, b: 8 },
  showlegend: false,
  hovermode: "closest",
  dragmode: narrow() ? false : "zoom", // On a phone, a drag must scroll the page.
});

function showTooltip(node, content, { clientX, clientY }) {
  node.classList.add("pointing");
  fill(tooltip, content).hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const left = clientX + width + 24 > innerWidth ? clientX - width - 14 : clientX + 14;
  tooltip.style.left = `${Math.max(8, left)}px`;
  tooltip.style.top = `${Math.max(8, Math.min(clientY + 14, innerHeight - height - 8))}px`;
}
