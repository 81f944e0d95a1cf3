// The one place that talks to plotly: the shared look, tooltips and clicks.

import * as address from "dashboard/address.js";
import { el, fill } from "dashboard/dom.js";
import { color } from "dashboard/theme.js";

const REACH_PIXELS = 9;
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
 * Away from those, each of `lines` can be read: it has `heightAt(x)` and `describe(x)`.
 */
export function plot(spec, label, { traces, layout, describe, open, lines = [] }) {
  const node = el(`div.plot.${spec}`, { role: "img", "aria-label": label });
  const itemAt = ({ points: [point] }) => traces[point.curveNumber].items[point.pointNumber];
  const data = traces.map(({ items, ...trace }) => ({
    hoverinfo: items ? "none" : "skip",
    ...trace,
  }));
  pending.set(node, async () => {
    const isMain = spec === "large";
    await Plotly.newPlot(
      node,
      data,
      { ...sharedLayout(), ...(isMain ? zoomed(layout) : layout) },
      CONFIG,
    );
    if (!node.isConnected) return;
    if (isMain) node.on("plotly_relayout", () => recordZoom(node.layout));
    if (describe) {
      node.on("plotly_hover", (event) => {
        node.classList.add("pointing");
        showTooltip(describe(itemAt(event)), event.event);
      });
    }
    node.addEventListener("mousemove", (event) => readLines(node, lines, event));
    node.addEventListener("mouseleave", hideTooltip);
    if (open) node.on("plotly_click", (event) => open(itemAt(event)));
    node.on("plotly_unhover", () => {
      node.classList.remove("pointing");
      hideTooltip();
    });
  });
  return node;
}

function zoomed(layout) {
  const ends = address.get("zoom")?.split(",") ?? [];
  if (ends.length !== 4) return layout;
  const [x0, x1, y0, y1] = ends.map((end) => (isNaN(end) ? end : Number(end)));
  return {
    ...layout,
    xaxis: { ...layout.xaxis, range: [x0, x1] },
    yaxis: { ...layout.yaxis, range: [y0, y1] },
  };
}

function recordZoom({ xaxis, yaxis }) {
  const ends = [...xaxis.range, ...yaxis.range].map((end) =>
    isNaN(end) ? end : +end.toPrecision(5),
  );
  address.record({ zoom: xaxis.autorange && yaxis.autorange ? null : ends.join(",") });
}

/** Plotly tells only of points, so this finds the line under the pointer itself. */
function readLines(node, lines, event) {
  if (!lines.length || node.classList.contains("pointing")) return;
  const { xaxis, yaxis } = node._fullLayout;
  const { left, top } = node.getBoundingClientRect();
  const [across, down] = [
    event.clientX - left - xaxis._offset,
    event.clientY - top - yaxis._offset,
  ];
  const at = xaxis.p2d(across);
  const away = (line) => Math.abs(yaxis.d2p(line.heightAt(at) ?? undefined) - down);
  const near = lines.filter((line) => away(line) < REACH_PIXELS).sort((a, b) => away(a) - away(b));
  const isInside = across > 0 && across < xaxis._length && down > 0 && down < yaxis._length;
  if (near.length && isInside) showTooltip(near[0].describe(at), event);
  else hideTooltip();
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

const CONFIG = {
  responsive: true,
  displayModeBar: false,
  showTips: false,
  doubleClick: "autosize",
};

const sharedLayout = () => ({
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: color("muted") },
  margin: { l: 8, r: 12, t: 12, b: 8 },
  showlegend: false,
  hovermode: "closest",
  hoverdistance: REACH_PIXELS,
  dragmode: narrow() ? false : "zoom", // On a phone, a drag must scroll the page.
});

function showTooltip(content, { clientX, clientY }) {
  fill(tooltip, content).hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const left = clientX + width + 24 > innerWidth ? clientX - width - 14 : clientX + 14;
  tooltip.style.left = `${Math.max(8, left)}px`;
  tooltip.style.top = `${Math.max(8, Math.min(clientY + 14, innerHeight - height - 8))}px`;
}
