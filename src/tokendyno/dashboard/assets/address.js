// The view's state, which lives in the address and nowhere else.

const current = () => new URLSearchParams(location.search);
// A zoom belongs to one chart's axes, and an order to one view's tables.
const OUTDATES = {
  zoom: ["view", "model", "workload", "x", "y", "log", "series", "figure", "unofficialRun"],
  sort: ["view", "run"],
};

/** What the address asks for and cannot have, by parameter. Each drawing finds them anew. */
export const mistakes = new Map();

export const get = (name) => current().get(name);

export const list = (name) => current().getAll(name);

/** The address with some parameters changed. An empty value removes one; a list repeats it. */
export function href(changes) {
  const query = current();
  for (const [name, causes] of Object.entries(OUTDATES)) {
    if (causes.some((cause) => cause in changes)) query.delete(name);
  }
  for (const [name, value] of Object.entries(changes)) {
    query.delete(name);
    for (const item of [value].flat()) if (item != null && item !== "") query.append(name, item);
  }
  return `${location.pathname}${query.size ? "?" : ""}${query}`;
}

export function go(changes) {
  history.pushState(null, "", href(changes));
  dispatchEvent(new Event("popstate"));
}

/** Records a change that the caller has already drawn, with no step for the back button. */
export function record(changes) {
  history.replaceState(null, "", href(changes));
  dispatchEvent(new Event("recorded"));
}

/** The address, less the named parameters. */
export const without = (...names) => href(Object.fromEntries(names.map((name) => [name, null])));

/** The entry of a table that the address names, or else the first. */
export function choice(name, table) {
  const [asked, known] = [get(name), Object.keys(table)];
  if (asked && !known.includes(asked)) {
    mistakes.set(name, `${name}=${asked} is none of ${known.join(", ")}. This shows ${known[0]}.`);
  }
  return known.includes(asked) ? asked : known[0];
}

/** A parameter as a number above 0: undefined if it is absent, and null if it is anything else. */
export function amount(name) {
  const value = Number(get(name) ?? undefined);
  return get(name) == null ? undefined : value > 0 && value < Infinity ? value : null;
}
