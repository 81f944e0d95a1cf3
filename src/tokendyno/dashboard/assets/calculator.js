// Each series' throughput and cost at a target interactivity.

import * as address from "dashboard/address.js";
import { amountField, select, selectFigure } from "dashboard/controls.js";
import { el, fill } from "dashboard/dom.js";
import { TOKENS, X_AXES, Y_AXES, shown } from "dashboard/figures.js";
import * as format from "dashboard/format.js";
import { frontier, interpolate, likelyRange } from "dashboard/frontier.js";
import { BASES, hardwareOf, priceParameter, pricesNote } from "dashboard/hardware.js";
import { knotsOf } from "dashboard/pareto.js";
import { SERIES_COLUMNS } from "dashboard/points.js";
import { RANDOM_SPECULATION, selection } from "dashboard/selection.js";
import { column, csvButton, table } from "dashboard/table.js";
import { badge, card, empty, link } from "dashboard/widgets.js";

const USUAL_TARGET = 50;
const NO_TARGET = "Give a target above 0.";

export async function calculator(overview) {
  const { chart, curves, bar, refusal } = await selection(overview, null);
  if (refusal) return refusal;
  const tokens = TOKENS[address.choice("tokens", TOKENS)];
  const fronts = curves
    .map((curve) => ({ curve, front: frontier(knotsOf(curve, X_AXES.interactivity, tokens)) }))
    .filter(({ front }) => front.length);
  if (!fronts.length) {
    const text = "No point here has both an interactivity and this throughput.";
    const total = link("a.button", { tokens: null }, "Count input + output");
    return [bar, empty("Nothing to estimate from", text, address.get("tokens") && total)];
  }
  const results = el("div.stack");
  // Only the results are drawn again, so that a slider keeps its grip.
  const draw = () => {
    const target = targetOf(fronts);
    const about = { chart, target, tokens, prices: pricesNote(overview, curves) };
    fill(
      results,
      target
        ? resultCards(estimates(overview, fronts, target), about)
        : empty("No target", NO_TARGET),
    );
  };
  const change = (changes) => {
    address.record(changes);
    draw();
  };
  draw();
  const [target, prices] = [targetCard(fronts, change), pricesCard(overview, curves, change)];
  return [bar, el("div.sided", target, results, prices)];
}

/** The address's target; else the usual one if a curve reaches it; else the middle of a curve. */
function targetOf(fronts) {
  const asked = address.amount("target");
  if (asked !== undefined) return asked;
  if (fronts.some(({ front }) => interpolate(front, USUAL_TARGET))) return USUAL_TARGET;
  const { front } = fronts[0];
  return front.length > 1 ? +((front[0].x + front.at(-1).x) / 2).toPrecision(3) : front[0].x;
}

/** A series that is faster at every point meets the target, so it is priced at its slowest. */
function estimates(overview, fronts, least) {
  const { metric } = TOKENS[address.choice("tokens", TOKENS)];
  const all = fronts.map(({ curve, front }) => {
    const [hardware, target] = [hardwareOf(overview, curve), Math.max(least, front[0].x)];
    const throughput = interpolate(front, target);
    const figure = (y, value) => shown({ ...Y_AXES[y], metric }, value, hardware);
    const [cost, megawatt, joules] = ["cost", "megawatt", "joules"].map((y) =>
      figure(y, throughput),
    );
    const likely = likelyRange(front, target);
    const rangeOf = (y) => likely.map((end) => figure(y, end));
    const ranges = likely && {
      throughput: likely,
      cost: rangeOf("cost").reverse(),
      megawatt: rangeOf("megawatt"),
    };
    const { price } = hardware;
    return {
      curve,
      front,
      target,
      isFaster: target > least,
      throughput,
      cost,
      megawatt,
      joules,
      price,
      ranges,
    };
  });
  const dearness = ({ cost }) => cost ?? Number.MAX_VALUE;
  return all.sort((a, b) => dearness(a) - dearness(b) || b.throughput - a.throughput);
}

function targetCard(fronts, change) {
  const xs = fronts.flatMap(({ front }) => front.map((knot) => knot.x));
  const [min, max] = [Math.max(1, Math.floor(Math.min(...xs))), Math.ceil(Math.max(...xs))];
  const value = targetOf(fronts);
  const typed = amountField("target", "Interactivity (tokens/s/user)", value, NO_TARGET, (text) => {
    slider.value = text;
    change({ target: text });
  });
  const oninput = () => {
    const box = typed.querySelector("input");
    box.value = slider.value;
    box.dispatchEvent(new Event("input"));
  };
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
    el("div.form", typed, slider, selectFigure("tokens", "Tokens counted", TOKENS)),
  );
}

function pricesCard(overview, curves, change) {
  const byHardware = Map.groupBy(curves, (curve) => curve.series.hw);
  const kinds = [...byHardware.keys()].sort();
  const input = (hw) => {
    const [id, name] = [priceParameter(hw), hw.toUpperCase()];
    const { price } = hardwareOf(overview, byHardware.get(hw)[0]);
    const complaint = `Give a price above 0. Until then, ${name} has no cost.`;
    return amountField(id, name, price, complaint, (text) => change({ [id]: text }));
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

function resultCards(all, { chart, target, tokens, prices }) {
  const reached = all.filter(({ throughput }) => throughput != null);
  const missed = all.filter(({ throughput }) => throughput == null);
  const columns = resultColumns(reached);
  const note = [
    `Of ${tokens.label} tokens, on the line through each frontier.`,
    reached.some(isRough) && "Between points that are far apart, it is a range.",
    reached.some(({ isFaster }) => isFaster) &&
      "A series that is always faster than the target is priced at its slowest point.",
    reached.some(({ cost }) => cost != null)
      ? `Cheapest first. ${prices}`
      : "Give a price to see costs.",
    all.some(({ curve }) => curve.random_speculation) && RANDOM_SPECULATION,
  ];
  return [
    reached.length
      ? card(
          `At ${target} tokens/s/user or more`,
          {
            note: note.filter(Boolean).join(" "),
            tools: csvButton("calculator", columns, () => reached, chart),
          },
          table(columns, reached, { firstRows: Infinity }),
        )
      : empty("No series reaches this target", "Nothing is estimated beyond what was measured."),
    missed.length > 0 && card("Never as fast as the target", {}, table(MISSED_COLUMNS, missed)),
  ];
}

const MISSED_COLUMNS = [
  ...SERIES_COLUMNS,
  { label: "Reaches tokens/s/user", value: ({ front }) => front.at(-1).x, write: format.number },
];

/** The points that an estimate rests on. The further apart they are, the less it is worth. */
function neighbours({ front, target }) {
  const near = new Set([
    front.findLast(({ x }) => x <= target),
    front.find(({ x }) => x >= target),
  ]);
  return [...near];
}

const ofNeighbours = (csv) => ({
  csv,
  hidden: true,
  value: (item) => [...new Set(neighbours(item).map(({ point }) => point[csv]))].join(" ").trim(),
});

const measuredAt = (item) =>
  neighbours(item)
    .map(({ x }) => format.number(x))
    .join(" and ");

const isRough = ({ ranges }) => Boolean(ranges);

function resultColumns(reached) {
  const figure = (name, csv, label, write) => column(name, label, { csv, write, optional: true });
  const ranged =
    (name, write) =>
    (value, { ranges }) =>
      ranges && value != null ? ranges[name].map((end) => write(end)).join(" to ") : write(value);
  const end = (csv, name, at) => ({ csv, hidden: true, value: (item) => item.ranges?.[name][at] });
  const barred = (name, write) => (value, item) => {
    const { curve } = item;
    const share = value / Math.max(...reached.map((each) => each[name]));
    const style = { width: `${100 * share}%`, background: curve.look.color };
    return el(
      "span.barred",
      el("span", ranged(name, write)(value, item)),
      el("span.bar", value > 0 && el("span", { style })),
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
      write: (text, item) =>
        el(
          "span.wraps",
          text,
          " ",
          isRough(item) && badge("far apart"),
          item.isFaster && badge("faster"),
        ),
    },
    ...["config", "image"].map(ofNeighbours),
    { csv: "provisioned_joules_per_token", hidden: true, value: (item) => item.joules },
    { csv: "usd_per_gpu_hr", hidden: true, value: (item) => item.price },
    end("tput_per_gpu_low", "throughput", 0),
    end("tput_per_gpu_high", "throughput", 1),
    end("usd_per_mtok_low", "cost", 0),
    end("usd_per_mtok_high", "cost", 1),
  ];
}
