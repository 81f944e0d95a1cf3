// Each series' throughput and cost at a target interactivity.

import * as address from "dashboard/address.js";
import { field, select, selectFigure } from "dashboard/controls.js";
import { el, fill } from "dashboard/dom.js";
import { TOKENS, X_AXES, Y_AXES, shown } from "dashboard/figures.js";
import * as format from "dashboard/format.js";
import { frontier, interpolate, likelyRange } from "dashboard/frontier.js";
import { BASES, hardwareOf, priceParameter } from "dashboard/hardware.js";
import { knotsOf } from "dashboard/pareto.js";
import { SERIES_COLUMNS } from "dashboard/points.js";
import { nothingSelected, selection } from "dashboard/selection.js";
import { column, csvButton, table } from "dashboard/table.js";
import { badge, card, empty, link } from "dashboard/widgets.js";

const USUAL_TARGET = 50;

export async function calculator(overview) {
  const { curves, bar } = await selection(overview, null);
  const tokens = TOKENS[address.choice("tokens", TOKENS)];
  const fronts = curves
    .map((curve) => ({ curve, front: frontier(knotsOf(curve, X_AXES.interactivity, tokens)) }))
    .filter(({ front }) => front.length);
  if (!curves.length) return [bar, nothingSelected(overview)];
  if (!fronts.length) {
    const text = "No point here has both an interactivity and this throughput.";
    const total = link("a.button", { tokens: null }, "Count input + output");
    return [bar, empty("Nothing to estimate from", text, address.get("tokens") && total)];
  }
  const results = el("div.stack");
  // Only the results are drawn again, so that a slider keeps its grip.
  const change = (changes) => {
    address.record(changes);
    fill(results, resultCards(estimates(overview, fronts), tokens));
  };
  change({});
  const [target, prices] = [targetCard(fronts, change), pricesCard(overview, curves, change)];
  return [bar, el("div.sided", target, results, prices)];
}

/** The address's target; else the usual one if a curve reaches it; else the middle of a curve. */
function targetOf(fronts) {
  const asked = parseFloat(address.get("target"));
  if (Number.isFinite(asked)) return asked;
  if (fronts.some(({ front }) => interpolate(front, USUAL_TARGET))) return USUAL_TARGET;
  const { front } = fronts[0];
  return front.length > 1 ? +((front[0].x + front.at(-1).x) / 2).toPrecision(3) : front[0].x;
}

function estimates(overview, fronts) {
  const target = targetOf(fronts);
  const all = fronts.map(({ curve, front }) => {
    const hardware = hardwareOf(overview, curve.series.hw);
    const throughput = interpolate(front, target);
    const [cost, megawatt, joules] = ["cost", "megawatt", "joules"].map((y) =>
      shown(Y_AXES[y], throughput, hardware),
    );
    const likely = likelyRange(front, target);
    const rangeOf = (y) => likely.map((end) => shown(Y_AXES[y], end, hardware));
    const ranges = likely && {
      throughput: likely,
      cost: rangeOf("cost").reverse(),
      megawatt: rangeOf("megawatt"),
    };
    const { price } = hardware;
    return { curve, front, target, throughput, cost, megawatt, joules, price, ranges };
  });
  const dearness = ({ cost }) => cost ?? Number.MAX_VALUE;
  return all.sort((a, b) => dearness(a) - dearness(b) || b.throughput - a.throughput);
}

function targetCard(fronts, change) {
  const xs = fronts.flatMap(({ front }) => front.map((knot) => knot.x));
  const [min, max] = [Math.floor(Math.min(...xs)), Math.ceil(Math.max(...xs))];
  const oninput = ({ target }) => {
    (target === box ? slider : box).value = target.value;
    if (target.value) change({ target: target.value });
  };
  const value = targetOf(fronts);
  const box = el("input", { id: "target", type: "number", min: 0, step: "any", value, oninput });
  const step = max - min > 30 ? 1 : 0.1;
  const slider = el("input", {
    type: "range",
    "aria-label": "Target",
    min,
    max,
    step,
    value,
    oninput,
  });
  return card(
    "Target",
    {},
    el(
      "div.form",
      field("Interactivity (tokens/s/user)", box),
      slider,
      selectFigure("tokens", "Tokens counted", TOKENS),
    ),
  );
}

function pricesCard(overview, curves, change) {
  const kinds = [...new Set(curves.map((curve) => curve.series.hw))].sort();
  const input = (hw) => {
    const id = priceParameter(hw);
    const oninput = ({ target }) => change({ [id]: target.value });
    const value = hardwareOf(overview, hw).price;
    const box = el("input", {
      id,
      type: "number",
      min: 0,
      step: "any",
      placeholder: "none",
      value,
      oninput,
    });
    return field(hw.toUpperCase(), box);
  };
  const basis = address.choice("basis", BASES);
  const start = select(
    "basis",
    "Start from",
    Object.entries(BASES),
    basis,
    kinds.map(priceParameter),
  );
  return card(
    "Prices",
    { note: "Dollars per GPU-hour" },
    el("div.form", start, el("div.prices", kinds.map(input))),
  );
}

function resultCards(all, tokens) {
  const reached = all.filter(({ throughput }) => throughput != null);
  const missed = all.filter(({ throughput }) => throughput == null);
  const columns = resultColumns(reached);
  const order = reached.some(({ cost }) => cost != null)
    ? "Cheapest first."
    : "Give a price to see costs.";
  const rough = reached.some(isRough) ? " Between points that are far apart, it is a range." : "";
  const note = `Of ${tokens.label} tokens, on the line through each frontier.${rough} ${order}`;
  return [
    reached.length
      ? card(
          `At ${reached[0].target} tokens/s/user`,
          { note, tools: csvButton("calculator", columns, () => reached) },
          table(columns, reached, { firstRows: Infinity }),
        )
      : empty(
          "No series reaches this target",
          "Nothing is estimated outside what was measured. Pick a target within a frontier.",
        ),
    missed.length > 0 &&
      card(
        "Outside the frontier",
        {
          note: "These get no estimate. One that is always faster meets the target, and may be the cheapest: move the target into its range to see.",
        },
        table(RANGE_COLUMNS, missed),
      ),
  ];
}

const RANGE_COLUMNS = [
  ...SERIES_COLUMNS,
  { label: "From tokens/s/user", value: ({ front }) => front[0].x, write: format.number },
  { label: "To", value: ({ front }) => front.at(-1).x, write: format.number },
  {
    label: "Why",
    value: ({ front, target }) =>
      target < front[0].x ? "Always faster than the target" : "Never as fast as the target",
  },
];

/** The points that an estimate rests on. The further apart they are, the less it is worth. */
function neighbours({ front, target }) {
  const near = new Set([
    front.findLast(({ x }) => x <= target),
    front.find(({ x }) => x >= target),
  ]);
  return [...near].map(({ x }) => x);
}

const measuredAt = (item) => neighbours(item).map(format.number).join(" and ");

const isRough = ({ ranges }) => Boolean(ranges);

function resultColumns(reached) {
  const figure = (name, csv, label, write) => column(name, label, { csv, write, optional: true });
  const ranged =
    (name, write) =>
    (value, { ranges }) =>
      ranges && value != null ? ranges[name].map((end) => write(end)).join(" to ") : write(value);
  const end = (csv, name, at) => ({ csv, hidden: true, value: (item) => item.ranges?.[name][at] });
  const barred =
    (name, write) =>
    (value, item) => {
      const { curve } = item;
      const share = value / Math.max(...reached.map((each) => each[name]));
      const style = { width: `${100 * share}%`, background: curve.look.color };
      return el(
        "span.barred",
        el("span.bar", value > 0 && el("span", { style })),
        el("span", ranged(name, write)(value, item)),
      );
    };
  return [
    ...SERIES_COLUMNS,
    { csv: "intvty", hidden: true, value: (item) => item.target },
    figure("cost", "usd_per_mtok", "$ per million tokens", barred("cost", format.dollars)),
    figure("throughput", "tput_per_gpu", "Tokens/s/GPU", barred("throughput", format.number)),
    figure("megawatt", "tput_per_mw", "Tokens/s/MW", ranged("megawatt", format.number)),
    {
      csv: "measured_at",
      label: "Measured at tokens/s/user",
      value: measuredAt,
      write: (text, item) => [text, " ", isRough(item) && badge("far apart")],
    },
    { csv: "provisioned_joules_per_token", hidden: true, value: (item) => item.joules },
    { csv: "usd_per_gpu_hr", hidden: true, value: (item) => item.price },
    end("tput_per_gpu_low", "throughput", 0),
    end("tput_per_gpu_high", "throughput", 1),
    end("usd_per_mtok_low", "cost", 0),
    end("usd_per_mtok_high", "cost", 1),
  ];
}
