// SPDX-License-Identifier: GPL-3.0-or-later
// How the misses fall as a cache grows, and how much data each part of the trace touches.
import { el } from "web/dom.js";
import { axisTicks, formatBytes, formatCount, formatInteger } from "web/format.js";
import { themeValue } from "web/theme.js";
import { data } from "post/viewer/page/data.js";
import { clamp } from "post/viewer/page/model.js";
import { keyDistance } from "post/viewer/page/rows.js";
import { Surface } from "post/viewer/page/surface.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [72, 16, 10, 24];
const [TICK_WIDTH, TICK_HEIGHT] = [110, 50];

/**
 * @typedef {object} Series Steps: each value holds up to the next point.
 * @property {string} id
 * @property {string} title
 * @property {[x: number, y: number][]} points
 * @property {number} end
 * @property {(x: number) => string} formatX
 * @property {(y: number) => string} formatY
 * @property {number} unitY Its ticks are round numbers of this.
 * @property {(x: number, y: number) => string} describe
 */

class Plot {
  /** @param {Series} series */
  constructor(series) {
    this.series = series;
    this.chosen = 0;
    /** @type {Surface} */
    this.surface = new Surface(
      series.title,
      () => this.update(),
      (x) => [series.describe(...series.points[this.indexAt(x)])],
    );
    this.status = el("div", { class: "status", "aria-live": "polite" });
    this.root = el(
      "section",
      { class: "view", id: series.id },
      el("div", { class: "bar" }, el("h2", {}, series.title)),
      this.surface.root,
      this.status,
    );
    this.surface.canvas.addEventListener("click", (event) =>
      this.choose(this.indexAt(this.surface.locate(event)[0])),
    );
    this.surface.root.addEventListener("keydown", (event) => {
      const distance = { ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? keyDistance(event, 8);
      if (!distance) return;
      event.preventDefault();
      this.choose(this.chosen + distance);
    });
  }

  /** @param {number} index */
  choose(index) {
    this.chosen = clamp(index, 0, this.series.points.length - 1);
    this.update();
  }

  /** @param {number} at */
  xOf(at) {
    const { points, end } = this.series;
    return (
      LEFT + ((at - points[0][0]) / (end - points[0][0])) * (this.surface.width - LEFT - RIGHT)
    );
  }

  /** @param {number} x */
  indexAt(x) {
    return Math.max(
      this.series.points.findLastIndex(([at]) => this.xOf(at) <= x),
      0,
    );
  }

  update() {
    const { surface } = this;
    const { points, end, formatX, formatY, unitY, describe } = this.series;
    const context = surface.begin(0);
    const most = Math.max(1, ...points.map(([, y]) => y));
    const floor = surface.height - BOTTOM;
    const yOf = (/** @type {number} */ y) => floor - (y / most) * (floor - TOP);
    const muted = themeValue("muted");
    for (const tick of axisTicks(0, most / unitY, surface.height / TICK_HEIGHT)) {
      context.fillStyle = themeValue("border");
      context.fillRect(LEFT, Math.round(yOf(tick * unitY)), surface.width - LEFT - RIGHT, 1);
      surface.label(formatY(tick * unitY), 8, yOf(tick * unitY), LEFT - 10, muted);
    }
    for (const tick of axisTicks(points[0][0], end, surface.width / TICK_WIDTH, 1)) {
      const x = Math.round(this.xOf(tick));
      context.fillStyle = themeValue("border");
      context.fillRect(x, floor, 1, BOTTOM - 6);
      surface.label(formatX(tick), x + 4, floor + BOTTOM / 2, surface.width - x - 4, muted);
    }
    context.fillStyle = themeValue("accent");
    points.forEach(([at, y], i) => {
      const [left, right] = [at, points[i + 1]?.[0] ?? end].map((x) => Math.round(this.xOf(x)));
      context.globalAlpha = i === this.chosen ? 1 : 0.45;
      context.fillRect(left, yOf(y), Math.max(right - left, 1), floor - yOf(y));
    });
    context.globalAlpha = 1;
    this.status.textContent = describe(...points[this.chosen]);
  }
}

export class MemoryView {
  constructor() {
    const { missCurve = [], workingSet = [] } = data.models ?? {};
    const largest = Math.max(...workingSet.map(({ bytes }) => bytes), 1);
    this.plots = [
      new Plot({
        id: "miss-curve",
        title: "Misses of a fully associative cache, by its size",
        points: missCurve.map(({ size, misses }) => [Math.log2(size), misses]),
        end: Math.log2(missCurve.at(-1)?.size ?? 1) + 1,
        formatX: (power) => formatBytes(2 ** power),
        formatY: formatCount,
        unitY: 1,
        describe: (power, misses) =>
          `${formatInteger(misses)} misses with ${formatBytes(Math.round(2 ** power))}`,
      }),
      new Plot({
        id: "working-set",
        title: "Data touched in each hundredth of the instructions",
        points: workingSet.map(({ position, bytes }) => [position, bytes]),
        end: data.to,
        formatX: formatCount,
        formatY: formatBytes,
        unitY: 1024 ** Math.floor(Math.log2(largest) / 10),
        describe: (at, bytes) => `${formatBytes(bytes)} from instruction ${formatInteger(at)}`,
      }),
    ];
    this.root = el(
      "div",
      { class: "view", id: "memory" },
      this.plots.map((plot) => plot.root),
    );
  }

  update() {
    for (const plot of this.plots) plot.update();
  }
}
