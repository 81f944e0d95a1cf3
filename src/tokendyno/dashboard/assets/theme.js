// Light or dark: as the address says, or else as the system prefers.

import * as address from "dashboard/address.js";

export const system = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (address.get("theme") ?? (system.matches ? "dark" : "light")) === "dark";

export function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
}

export function toggle() {
  address.go({ theme: isDark() ? "light" : "dark" });
}

/** A colour from theme.css. */
export function color(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
