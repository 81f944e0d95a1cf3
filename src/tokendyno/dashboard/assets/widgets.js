// Small pieces that every view uses.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";

export function card(title, { note, tools }, ...body) {
  const heading = el("div", el("h2", title), note && el("p.note", note));
  return el("section.card", el("header", heading, tools && el("div.tools", tools)), body);
}

export const tile = (label, value, unit, note) =>
  el(
    "div.tile",
    el("div.label", label),
    el("div.value", value, unit && el("span.unit", ` ${unit}`)),
    el("div.note", note),
  );

const TONES = {
  good: ["better", "finished", "official", "measured", "passed"],
  bad: ["worse", "failed", "invalid", "retracted", "under the mark"],
  warn: [
    "inconclusive",
    "interrupted",
    "unfinished",
    "cancelled",
    "skipped",
    "unofficial",
    "far apart",
    "stopped",
    "misses",
  ],
};

export function badge(word, text = word) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "plain";
  return el(`span.badge.${tone}`, text);
}

export const standing = ({ imported, official }) =>
  imported ? "imported" : official ? "official" : "unofficial";

export const notice = (tone, title, lines) =>
  el(
    `div.notice.${tone}`,
    { role: "status" },
    el("strong", title),
    lines.map((x) => el("p", x)),
  );

export const empty = (title, text, ...more) =>
  el("div.empty", el("h2", title), el("p", text), more);

/** A link to another state of the page. */
export function link(spec, changes, ...content) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    address.go(changes);
  };
  const node = el(spec, { href: address.href(changes), onclick }, content);
  linked.set(node, changes);
  return node;
}

// A link that is opened in a new tab must carry what was edited since it was drawn.
const linked = new WeakMap();
addEventListener("recorded", () => {
  for (const node of document.links)
    if (linked.has(node)) node.href = address.href(linked.get(node));
});

/** A link out of the page, if the text is a web address at all. */
export function outside(url, text) {
  if (!/^https?:\/\//.test(url)) return null;
  return el("a", { href: url, target: "_blank", rel: "noreferrer" }, text);
}

export function code(text) {
  const onclick = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
  };
  const copy = navigator.clipboard && el("button.copy", { onclick }, "Copy");
  return el("div.code", el("pre", { tabindex: 0 }, text), copy);
}

/** Pairs of a name and a value, less those with no value. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "");
  const rows = known.map(([name, value]) => [
    el("dt", name),
    el("dd", value instanceof Node ? value : String(value)),
  ]);
  return known.length > 0 && el("dl.facts", rows);
}
