// SPDX-License-Identifier: MIT
// Numbers for people to read.

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/**
 * @param {number} value
 * @param {number} step The ratio of each unit to the one before.
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return threeDigits.format(value) + units[unit];
}

/** @param {number} value 1234567 gives "1,234,567". */
export function formatInteger(value) {
  return grouped.format(value);
}

/** @param {number} value 1234567 gives "1.23 M". */
export function formatCount(value) {
  return scaled(value, 1000, ["", " k", " M", " G", " T", " P"]);
}

/** @param {number} bytes 1536 gives "1.5 KiB". */
export function formatBytes(bytes) {
  return scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
}

/** @param {number} nanoseconds 1500000 gives "1.5 ms". */
export function formatDuration(nanoseconds) {
  return nanoseconds === 0 ? "0" : scaled(nanoseconds, 1000, [" ns", " µs", " ms", " s"]);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatPercent(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/** @param {number} rgb 0xRRGGBB, as marks carry it. */
export function formatColor(rgb) {
  return `#${(rgb & 0xffffff).toString(16).padStart(6, "0")}`;
}

/**
 * Round values for an axis.
 * @param {number} from
 * @param {number} to
 * @param {number} most About how many there may be.
 * @param {number} [smallestStep]
 */
export function axisTicks(from, to, most, smallestStep = 0) {
  const rough = Math.max((to - from) / Math.max(most, 1), smallestStep);
  if (!(rough > 0)) return [from];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}
