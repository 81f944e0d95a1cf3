// The list of curves beside a chart: point at one to pick it out, click to hide it.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";
import { swatch } from "dashboard/looks.js";
import { highlight } from "dashboard/plot.js";
import { badge, link } from "dashboard/widgets.js";

const MOST_UNFOLDED = 21;

export const unhidden = (entries) =>
  entries.filter(({ key }) => !address.list("hide").includes(key));

/** A `held` entry is drawn only once the reader has asked for it. */
export const visible = (entries) =>
  unhidden(entries).filter(({ key, held }) => !held || address.list("show").includes(key));

/** An entry is `{key, look, label, group?, overlaid?, held?}`. A long list folds into its groups. */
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
    visible(entries).length < entries.length &&
      link(
        "a",
        {
          hide: null,
          show: null,
          all: entries.some(({ held }) => held) ? "1" : address.get("all"),
        },
        `Show all ${entries.length} series`,
      ),
  );
}

function picking(entries) {
  const keys = visible(entries).map(({ key }) => key);
  return { onmouseenter: () => highlight(keys), onmouseleave: () => highlight([]) };
}

function item(entry) {
  const { key, look, label, overlaid } = entry;
  const on = visible([entry]).length > 0;
  const listing = (name, isListed) => [
    ...address.list(name).filter((k) => k !== key),
    isListed ? key : null,
  ];
  const onclick = () =>
    address.go({
      hide: listing("hide", on && !entry.held),
      show: listing("show", !on && entry.held),
    });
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
    el("span.note", `${visible(entries).length} of ${entries.length} series`),
  );
  return el("details", { id: `fold-${name}` }, summary, entries.map(item));
}
