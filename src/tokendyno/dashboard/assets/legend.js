// The list of curves beside a chart: point at one to pick it out, click to hide it.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";
import { swatch } from "dashboard/looks.js";
import { highlight } from "dashboard/plot.js";
import { badge, link } from "dashboard/widgets.js";

export const visible = (entries) => entries.filter(({ key }) => !address.list("hide").includes(key));

/** An entry is `{key, look, label, overlaid?}`. */
export function legend(entries) {
  const hidden = address.list("hide");
  const item = ({ key, look, label, overlaid }) => {
    const on = !hidden.includes(key);
    const pick = (group) => () => highlight(document.body, group);
    const properties = {
      id: `legend-${key}`,
      title: label,
      "aria-pressed": String(on),
      onclick: () => address.go({ hide: on ? [...hidden, key] : hidden.filter((k) => k !== key) }),
      onmouseenter: pick(on ? key : null),
      onmouseleave: pick(null),
    };
    return el("button", properties, swatch(look), el("span.name", label), overlaid && badge("run"));
  };
  const first = entries.filter((entry) => entry.overlaid);
  return el(
    "div.legend",
    { id: "legend" },
    [...first, ...entries.filter((entry) => !entry.overlaid)].map(item),
    visible(entries).length < entries.length && link("a", { hide: null }, "Show all"),
  );
}
