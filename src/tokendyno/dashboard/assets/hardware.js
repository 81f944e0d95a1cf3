// What is assumed of each GPU: its power, and its price, which the address may override.

import * as address from "dashboard/address.js";

export const BASES = {
  hyperscale: "Own, at hyperscale",
  neocloud: "Own, as a neocloud",
  rent: "Rent",
};

export const priceParameter = (hw) => `price.${hw}`;

/** A price that was edited into no price is unknown, and never the assumed one. */
export function hardwareOf(overview, { series: { hw }, usd_per_mtok }) {
  const known = (table) => (Object.hasOwn(table, hw) ? table[hw] : null);
  const edited = address.amount(priceParameter(hw));
  const assumed = known(overview.prices[address.choice("basis", BASES)]);
  return {
    kw: known(overview.kw_per_gpu),
    price: edited === undefined ? assumed : edited,
    paidByToken: usd_per_mtok,
  };
}

/** Where some curves' prices come from. */
export function pricesNote(overview, curves) {
  const source = (hw) => {
    const [name, edited] = [hw.toUpperCase(), address.amount(priceParameter(hw))];
    if (edited === null) return `${name} has none, since its edit is no number above 0`;
    if (edited) return `${name} is edited to $${edited} an hour`;
    return Object.hasOwn(overview.own_prices, hw) && `${name} is from tokendyno.yaml`;
  };
  const others = [...new Set(curves.map(({ series }) => series.hw))].map(source).filter(Boolean);
  const basis = `"${BASES[address.choice("basis", BASES)]}"`;
  return others.length
    ? `Prices: ${others.join("; ")}. Any others are the calculator's ${basis}.`
    : `Prices are the calculator's ${basis}.`;
}
