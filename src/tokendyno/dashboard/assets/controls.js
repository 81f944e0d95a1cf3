// Controls that each set one parameter of the address. Their ids keep the focus across a redraw.

import * as address from "dashboard/address.js";
import { el } from "dashboard/dom.js";

export const field = (label, control) => el("label.field", el("span.label", label), control);

/** `options` are pairs of a value and its text. `resets` names parameters that a change clears. */
export function select(name, label, options, chosen, resets = []) {
  const cleared = Object.fromEntries(resets.map((other) => [other, null]));
  const onchange = ({ target }) => address.go({ ...cleared, [name]: target.value });
  const isKnown = options.some(([value]) => value === chosen);
  const items = [...options, ...(isKnown ? [] : [[chosen, chosen]])].map(([value, text]) =>
    el("option", { value, selected: value === chosen }, text),
  );
  return field(label, el("select", { id: name, onchange }, items));
}

export function selectFigure(name, label, figures, chosen = address.choice(name, figures)) {
  const options = Object.entries(figures).map(([key, figure]) => [key, figure.label]);
  return select(name, label, options, chosen);
}

/** Any number of the values, where none stands for all. */
export function selectMany(name, label, values, write) {
  const chosen = address.list(name);
  const item = (value) => {
    const checked = chosen.includes(value);
    const others = chosen.filter((other) => other !== value);
    const onchange = () => address.go({ [name]: checked ? others : [...others, value] });
    const box = el("input", { id: `${name}-${value}`, type: "checkbox", checked, onchange });
    return el("label", box, write(value));
  };
  const all = el(
    "button",
    { id: `${name}.all`, onclick: () => address.go({ [name]: null }) },
    "All",
  );
  const menu = el(
    "details.menu",
    { id: name },
    el("summary", { "aria-label": label }, chosen.map(write).join(", ") || "All"),
    el("div", all, [...new Set([...values, ...chosen])].sort().map(item)),
  );
  return el("div.field", el("span.label", label), menu);
}

export const isOn = (name, usually = false) => (address.get(name) ?? String(+usually)) !== "0";

export function toggle(name, label, usually = false) {
  const on = isOn(name, usually);
  const onclick = () => address.go({ [name]: on === usually ? String(+!on) : null });
  return el("button", { id: name, "aria-pressed": String(on), onclick }, label);
}

/** A box for a number above 0, which says beside it when it holds none. `change` gets its text. */
export function amountField(name, label, value, complaint, change) {
  const said = el("span.complaint", { id: `${name}-complaint`, role: "alert" });
  const check = () => {
    box.ariaInvalid = String(address.amount(name) === null);
    said.textContent = address.amount(name) === null ? complaint : "";
  };
  const oninput = () => {
    change(box.value || "none");
    check();
  };
  const box = el("input", {
    id: name,
    type: "number",
    min: 0,
    step: "any",
    placeholder: "none",
    value: address.get(name) == null ? value : isNaN(address.get(name)) ? null : address.get(name),
    "aria-describedby": said.id,
    oninput,
  });
  check();
  return el("div.field", field(label, box), said);
}

addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});
