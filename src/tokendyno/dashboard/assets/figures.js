// What the axes can show. The formulas repeat analysis/cost.py, and a test holds the two together.

import * as format from "dashboard/format.js";

const dollarsPerMillion = (throughput, price) => (price * 1e6) / (3600 * throughput);
const perMegawatt = (throughput, kw) => (1000 * throughput) / kw;
const provisionedJoules = (throughput, kw) => (1000 * kw) / throughput;

/** The throughput of each kind of token, over all of a launch's GPUs. */
export const TOKENS = {
  total: { metric: "tput_per_gpu", label: "input + output" },
  input: { metric: "input_tput_per_all_gpus", label: "input" },
  output: { metric: "output_tput_per_all_gpus", label: "output" },
};

// A figure reads `metric` from a point, where `high` says whether more is better. One that `needs`
// a fact about the hardware `derive`s its value from both, so it shares that metric's frontier.
const latency = (metric, label) => ({ metric, label, unit: "s", write: format.seconds });

const interactivity = (metric, label) => ({
  metric,
  label,
  unit: "tokens/s/user",
  write: format.number,
  high: true,
});

const throughput = ({ metric, label }) => ({
  metric,
  label: `Throughput per GPU, ${label}`,
  unit: "tokens/s/GPU",
  write: format.number,
  high: true,
});

const cost = (tokens) => ({
  ...throughput(tokens),
  label: `Cost per million ${tokens.label} tokens`,
  unit: "$",
  write: format.dollars,
  needs: "price",
  derive: dollarsPerMillion,
});

export const X_AXES = {
  interactivity: interactivity("median_intvty", "Interactivity"),
  e2el: latency("median_e2el", "Median end-to-end latency"),
  ttft: latency("median_ttft", "Median TTFT"),
  "p99-ttft": latency("p99_ttft", "p99 TTFT"),
  "p99-interactivity": interactivity("p99_intvty", "Interactivity of the slowest 1%"),
  "e2e-interactivity": interactivity("p90_e2e_norm_intvty", "P90 E2E normalized interactivity"),
};

export const Y_AXES = {
  throughput: throughput(TOKENS.total),
  "input-throughput": throughput(TOKENS.input),
  "output-throughput": throughput(TOKENS.output),
  cost: cost(TOKENS.total),
  "input-cost": cost(TOKENS.input),
  "output-cost": cost(TOKENS.output),
  megawatt: {
    ...throughput(TOKENS.total),
    label: "Throughput per megawatt, input + output",
    unit: "tokens/s/MW",
    needs: "kw",
    derive: perMegawatt,
  },
  joules: {
    ...throughput(TOKENS.total),
    label: "Provisioned energy per token, input + output",
    unit: "J",
    needs: "kw",
    derive: provisionedJoules,
  },
  "measured-joules": {
    metric: "joules_per_total_token",
    label: "Measured energy per token, input + output",
    unit: "J",
    write: format.number,
  },
};

/** Money and energy per token fall as the throughput that they come from rises. */
export const moreIsBetter = ({ high, derive }) =>
  Boolean(high) && derive !== dollarsPerMillion && derive !== provisionedJoules;

export const title = (figure) => `${figure.label} (${figure.unit})`;

/** A figure's value for a value of its metric, or null where something is unknown. */
export function shown(figure, value, hardware) {
  if (!(value > 0)) return null;
  if (!figure.needs) return value;
  if (figure.needs === "price" && figure.metric in hardware.paidByToken) {
    return hardware.paidByToken[figure.metric];
  }
  const fact = hardware[figure.needs];
  return fact == null ? null : figure.derive(value, fact);
}
