// A sortable table, and the same as a CSV file.
// A column is {label, value(item), write?(value, item), csv?, optional?, hidden?, kind?}, where the
// kind "prose" wraps, and takes the room that is left.

import * as address from "dashboard/address.js";
import { el, fill } from "dashboard/dom.js";
import * as format from "dashboard/format.js";

const FIRST_ROWS = 25;

/** Fields of each item that only the CSV has. */
export const csvOnly = (...names) => names.map((name) => column(name, name, { hidden: true }));

/** A column that shows one field of each item. */
export const column = (name, label, more) => ({
  csv: name,
  label,
  value: (item) => item[name],
  ...more,
});

/** The columns that tell a series' points apart. `of` finds those fields in an item. */
export const placeColumns = (of = (item) => item) =>
  [
    column("topology", "Topology", { write: lineForEachRole }),
    column("conc", "Conc", { write: format.count }),
    column("request_rate", "Requests/s"),
  ].map((own) => ({ ...own, optional: true, value: (item) => of(item)[own.csv] || null }));

const lineForEachRole = (text) => (text ?? "–").split(" + ").map((role) => el("div", role));

/** An `optional` column shows only if some item has a value; a `hidden` one is only in the CSV. */
export function table(
  allColumns,
  items,
  { open, opens = () => true, firstRows = FIRST_ROWS } = {},
) {
  const has = (column) => items.some((item) => column.value(item) != null);
  const columns = allColumns.filter((c) => !c.hidden && (!c.optional || has(c)));
  const kinds = columns.map((column) => kindOf(column, items));
  const root = el("div");
  const nameOf = (column) => column.csv ?? column.label;
  const [, minus, asked] = /^(-?)(.*)$/.exec(address.get("sort") ?? "");
  let sorted = columns.find((column) => asked && nameOf(column) === asked);
  let [direction, limit] = [minus ? -1 : 1, firstRows];

  function heading(column, i) {
    const onclick = () => {
      direction = sorted === column ? -direction : 1;
      sorted = column;
      address.record({ sort: `${direction < 0 ? "-" : ""}${nameOf(column)}` });
      draw().querySelectorAll("th button")[i].focus();
    };
    const order = sorted === column && (direction > 0 ? "ascending" : "descending");
    return el(
      "th",
      { class: kinds[i], "aria-sort": order },
      el("button", { onclick }, column.label),
    );
  }

  function row(item) {
    const cells = columns.map((column, i) =>
      el("td", { class: kinds[i] }, el("div", cell(column, item))),
    );
    if (!open || !opens(item)) return el("tr", cells);
    const onkeydown = ({ key, target }) => key === "Enter" && target.matches("tr") && open(item);
    return el("tr.opens", { tabindex: 0, onclick: () => open(item), onkeydown }, cells);
  }

  function draw() {
    const rows = (sorted ? sortedBy(items, sorted.value, direction) : items).slice(0, limit);
    const onclick = () => {
      limit = Infinity;
      draw();
    };
    const grid = el(
      "table",
      el("thead", el("tr", columns.map(heading))),
      el("tbody", rows.map(row)),
    );
    const more = el("button.more", { onclick }, `Show all ${format.count(items.length)}`);
    return fill(root, el("div.scroll", grid), rows.length < items.length && more);
  }
  return draw();
}

function kindOf(column, items) {
  if (column.kind) return column.kind;
  return items.some((item) => typeof column.value(item) === "number") ? "number" : null;
}

function cell({ value, write }, item) {
  return write ? write(value(item), item) : String(value(item) ?? "–");
}

/** Missing values go last, in either direction. */
function sortedBy(items, value, direction) {
  const order = (a, b) =>
    typeof a === "number" ? a - b : String(a).localeCompare(b, "en", { numeric: true });
  return [...items].sort((one, other) => {
    const [a, b] = [value(one), value(other)];
    return a == null || b == null ? (a == null) - (b == null) : direction * order(a, b);
  });
}

/** `items` is a function, since a view may change them without drawing the button again. */
export function csvButton(name, own, items, chart) {
  const context = chart
    ? ["model", "workload"].map((csv) => ({ csv, value: () => chart[csv] }))
    : [];
  const columns = [...context, ...own];
  const file = [name, chart?.model, chart?.workload]
    .filter(Boolean)
    .join("-")
    .replace(/[^\w.]+/g, "-");
  const onclick = () => {
    const header = columns.map((column) => column.csv ?? column.label);
    const rows = items().map((item) => columns.map((column) => column.value(item)));
    const text = [header, ...rows].map((row) => `${row.map(csvField).join(",")}\r\n`).join("");
    // Without the byte-order mark, Excel reads UTF-8 as the system's own code page.
    const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
    el("a", { href, download: `tokendyno-${file}.csv` }).click();
  };
  return el("button", { onclick }, "Download CSV");
}

function csvField(value) {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet would run text that starts like a formula.
  const text = /^[=+\-@\t\r]/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
