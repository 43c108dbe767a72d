// SPDX-License-Identifier: GPL-3.0-or-later
// One hue for each module, and orange for the kernel alone.
import { el } from "web/dom.js";
import { isDark } from "web/theme.js";
import { data } from "post/viewer/page/data.js";

const MODULE_HUES = [252, 165, 305, 120, 205, 345, 278, 143];
const KERNEL_HUE = 62;

export const KIND_COLORS = {
  user: "#4c8de6",
  kernel: "#ee8a33",
  waiting: "#b9c0cc",
  read: "#2f7de1",
  write: "#e5484d",
  gap: "#e5484d",
};

/**
 * @param {number} hue In Oklch, where all hues look equally light.
 * @param {number} strength From 0 to 1.
 * @param {number} [shade] Added to the lightness.
 */
export function fillColor(hue, strength, shade = 0) {
  const lightness = isDark() ? 33 + strength * 10 : 93 - strength * 9;
  return `oklch(${lightness + shade}% ${strength * (hue === KERNEL_HUE ? 0.115 : 0.08)} ${hue})`;
}

export function neutralColor() {
  return fillColor(260, 0.15);
}

/** @type {Map<number, number>} */
const hues = new Map();
for (const func of data.functions)
  if (func?.module && !func.kernel && !hues.has(func.module)) hues.set(func.module, 0);
// The heaviest modules get the most distinct hues.
[...hues.keys()]
  .sort((a, b) => data.modules[b].weight - data.modules[a].weight)
  .forEach((module, rank) => hues.set(module, MODULE_HUES[rank % MODULE_HUES.length]));

/**
 * @param {number} id
 * @param {(func: number) => boolean} [matches] A search, whose matches stand out.
 */
export function functionColor(id, matches) {
  const { kernel, module, inlined } = data.functions[id];
  if (matches?.(id)) return isDark() ? "#8a7412" : "#ffdf52";
  if (!module) return neutralColor();
  const hue = kernel ? KERNEL_HUE : (hues.get(module) ?? 0);
  return fillColor(hue, matches ? 0.25 : inlined ? 0.5 : 1, (((id * 7) % 9) - 4) * 0.7);
}

/** @param {string} color */
export function swatch(color) {
  return el("span", { class: "swatch", style: `background: ${color}` });
}

/** @param {[color: string, label: string][]} entries */
export function legend(entries) {
  return el(
    "span",
    { class: "legend" },
    entries.map(([color, label]) => el("span", {}, swatch(color), label)),
  );
}

/** The heaviest modules and their colours. */
export function moduleLegend() {
  const shown = data.modules
    .map((module, id) => ({ ...module, id }))
    .filter(({ id }) => id)
    .sort((a, b) => b.weight - a.weight)
    .slice(0, 5);
  return legend(shown.map(({ id, name }) => [fillColor(hues.get(id) ?? KERNEL_HUE, 1), name]));
}
