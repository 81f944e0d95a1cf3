// What is assumed of each GPU: its power, and its price, which the address may override.

import * as address from "dashboard/address.js";

export const BASES = {
  hyperscale: "Own, at hyperscale",
  neocloud: "Own, as a neocloud",
  rent: "Rent",
};

export const priceParameter = (hw) => `price.${hw}`;

export function hardwareOf(overview, hw) {
  const known = (table) => (Object.hasOwn(table, hw) ? table[hw] : null);
  const edited = parseFloat(address.get(priceParameter(hw)));
  const assumed = known(overview.prices[address.choice("basis", BASES)]);
  return { kw: known(overview.kw_per_gpu), price: edited >= 0 && edited < Infinity ? edited : assumed };
}
