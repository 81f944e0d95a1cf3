// Writes numbers, times and names for people. A figure that does not exist is a dash.

/** An imported row may hold text where a number is expected, and that is shown as it is. */
const orDash = (write) => (value) =>
  typeof value === "number" ? write(value) : String(value ?? "–");

const decimals = (value, digits) =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = orDash((value) => decimals(value, 0));

export const number = orDash((value) => {
  const size = Math.abs(value);
  if (size >= 1000 || size === 0) return decimals(value, 0);
  return size >= 10 ? decimals(value, 1) : size >= 1 ? decimals(value, 2) : value.toPrecision(3);
});

export const seconds = orDash((value) =>
  value < 1 ? `${number(value * 1000)} ms` : `${number(value)} s`,
);

export const dollars = orDash((value) =>
  value < 0.01 ? `$${value.toPrecision(2)}` : `$${decimals(value, value < 100 ? 3 : 0)}`,
);

export const percent = orDash((value) => `${decimals(value * 100, 1)}%`);

export const change = orDash((value) => `${value < 0 ? "−" : "+"}${percent(Math.abs(value))}`);

export const unit = (name, write = number) => orDash((value) => `${write(value)} ${name}`);

export const time = (timestamp) => `${timestamp.slice(0, 16).replace("T", " ")} UTC`;

export const day = (timestamp) => timestamp.slice(0, 10);

export const duration = orDash((value) => {
  if (value < 120) return `${count(value)} s`;
  return value < 7200 ? `${count(value / 60)} min` : `${decimals(value / 3600, 1)} h`;
});

export const capital = (text) => text[0].toUpperCase() + text.slice(1);

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function workload(key) {
  const lengths = /^(\d+)\/(\d+)(?: (.*))?$/.exec(key);
  if (!lengths) return key;
  const [, input, output, rest] = lengths;
  return [`${count(+input)} in / ${count(+output)} out`, rest].filter(Boolean).join(", ");
}

/** A point's load, short enough to stand beside its marker. */
export const load = ({ conc, request_rate }) =>
  [conc && `c${conc}`, request_rate && `${request_rate}/s`].filter(Boolean).join(" ");

export const arm = ({ topology, conc, request_rate }) =>
  [topology, conc && `concurrency ${conc}`, request_rate > 0 && `${request_rate} requests/s`]
    .filter(Boolean)
    .join(" · ");
