// The view's state, which lives in the address and nowhere else.

const current = () => new URLSearchParams(location.search);

export const get = (name) => current().get(name);

export const list = (name) => current().getAll(name);

/** The address with some parameters changed. An empty value removes one; a list repeats it. */
export function href(changes) {
  const query = current();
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
}

/** The address, less the named parameters. */
export const without = (...names) => href(Object.fromEntries(names.map((name) => [name, null])));

/** The entry of a table that the address names, or else the first. */
export function choice(name, table) {
  return Object.hasOwn(table, get(name)) ? get(name) : Object.keys(table)[0];
}
