// The list of curves beside a chart: point at one to pick it out, click to hide it.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";
import { swatch } from "dashboard/looks.js";
import { highlight } from "dashboard/plot.js";
import { badge, link } from "dashboard/widgets.js";

const MOST_UNFOLDED = 21;

export const visible = (entries) =>
  entries.filter(({ key }) => !address.list("hide").includes(key));

/** An entry is `{key, look, label, group?, overlaid?}`. A long list folds into its groups. */
export function legend(entries) {
  const [first, rest] = [true, false].map((laid) =>
    entries.filter((e) => Boolean(e.overlaid) === laid),
  );
  const groups = [...Map.groupBy(rest, (entry) => entry.group)];
  return el(
    "div.legend",
    { id: "legend" },
    first.map(item),
    rest.length > MOST_UNFOLDED && groups.length > 1 ? groups.map(fold) : rest.map(item),
    visible(entries).length < entries.length && link("a", { hide: null }, "Show all"),
  );
}

function picking(entries) {
  const keys = visible(entries).map(({ key }) => key);
  return { onmouseenter: () => highlight(keys), onmouseleave: () => highlight([]) };
}

function item(entry) {
  const { key, look, label, overlaid } = entry;
  const hidden = address.list("hide");
  const on = !hidden.includes(key);
  const onclick = () =>
    address.go({ hide: on ? [...hidden, key] : hidden.filter((k) => k !== key) });
  const properties = { id: `legend-${key}`, title: label, "aria-pressed": String(on), onclick };
  const name = el("span.name", label);
  return el(
    "button",
    { ...properties, ...picking([entry]) },
    swatch(look),
    name,
    overlaid && badge("run"),
  );
}

function fold([name, entries]) {
  const chip = el("span.chip", { style: { background: entries[0].look.color } });
  const summary = el(
    "summary",
    picking(entries),
    chip,
    name,
    el("span.note", `${entries.length} series`),
  );
  return el("details", { id: `fold-${name}` }, summary, entries.map(item));
}
