// SPDX-License-Identifier: GPL-3.0-or-later
// The addresses touched over the count of instructions. Untouched memory takes no room.
import { el, fill } from "web/dom.js";
import { formatBytes, formatInteger } from "web/format.js";
import { themeValue } from "web/theme.js";
import {
  AXIS_HEIGHT,
  LABEL_WIDTH,
  MARGIN,
  ZoomAxis,
  cursor,
  jumpChoices,
  zoomButtons,
} from "post/viewer/page/axis.js";
import { KIND_COLORS, legend } from "post/viewer/page/colors.js";
import { WindowSource, data, threadLabel } from "post/viewer/page/data.js";
import { clamp, isThreadShown } from "post/viewer/page/model.js";
import { keyDistance } from "post/viewer/page/rows.js";
import { adjust, choice, choose } from "post/viewer/page/state.js";
import { Surface } from "post/viewer/page/surface.js";

const LEAST_BAND_HEIGHT = 16;
const BAND_GAP = 3;
const REACH = 5;
const PAGES = 20;

/**
 * @typedef {import("post/viewer/page/data.js").Addresses} Addresses
 * @typedef {import("post/viewer/page/data.js").Band} Band
 * @typedef {{position: number, row: number, thread: number, write: boolean}} Point
 * @typedef {{band: Band, address: string, top: number, height: number}} Row
 */

export class AddressView {
  constructor() {
    /** @type {Point[]} Those in view. */
    this.points = [];
    /** @type {Row[]} */
    this.rows = [];
    this.source = new WindowSource("addresses", data.addresses, () => this.update());
    this.surface = new Surface(
      "Address map",
      () => this.update(),
      (x, y) => this.describe(x, y),
    );
    this.axis = new ZoomAxis(this.surface, LABEL_WIDTH, (x, y) => {
      const at = this.pointNear(x, y)?.position;
      if (at !== undefined) choose(jumpChoices(at));
    });
    this.detail = el("span", { class: "muted", id: "detail" });
    this.status = el("div", { class: "status", "aria-live": "polite" });
    /** Of the points of the instruction at the cursor, the one that keys have chosen. */
    this.chosenRow = -1;
    this.surface.root.addEventListener("keydown", (event) => this.onKey(event));
    this.root = el(
      "div",
      { class: "view", id: "addresses" },
      el(
        "div",
        { class: "bar" },
        legend([
          [KIND_COLORS.read, "read"],
          [KIND_COLORS.write, "write"],
        ]),
        el("span", { class: "spacer" }),
        this.detail,
        zoomButtons(),
      ),
      this.surface.root,
      this.status,
    );
  }

  /** The index of the first point at or after the cursor, or -1. */
  chosen() {
    const at = choice("at") ? cursor() : Infinity;
    const own = this.points.findIndex((p) => p.position === at && p.row === this.chosenRow);
    return own >= 0 ? own : this.points.findIndex(({ position }) => position >= at);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const distance = keyDistance(event, Math.ceil(this.points.length / PAGES));
    let index = this.chosen();
    if (event.key === "Enter" && index >= 0) choose(jumpChoices(this.points[index].position));
    if (!distance || !this.points.length) return;
    event.preventDefault();
    const { position, row } = this.points[index] ?? {};
    index = clamp(index + distance, 0, this.points.length - 1);
    // A read-modify-write is two points in one place.
    const isSame = this.points[index].position === position && this.points[index].row === row;
    const point = this.points[index + Number(isSame && distance > 0)] ?? this.points[index];
    this.chosenRow = point.row;
    adjust({ at: point.position });
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  pointNear(x, y) {
    let [best, least] = [/** @type {Point | undefined} */ (undefined), REACH];
    for (const point of this.points) {
      const { top, height } = this.rows[point.row];
      const left = this.axis.xOf(point.position);
      const distance = Math.hypot(
        x - clamp(x, left, left + this.axis.scale),
        y - clamp(y, top, top + height),
      );
      if (distance < least) [best, least] = [point, distance];
    }
    return best;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describe(x, y) {
    const point = this.pointNear(x, y);
    const hint = el("span", { class: "muted" }, "Click to see the instruction");
    return point && [...this.describePoint(point), hint];
  }

  /** @param {Point} point */
  describePoint(point) {
    const { band, address } = this.rows[point.row];
    return [
      `${point.write ? "Write to" : "Read from"} ${band.name}`,
      `In the ${formatBytes(band.rowBytes)} from ${address}`,
      `Instruction ${formatInteger(point.position)}, ${threadLabel(point.thread)}`,
    ];
  }

  /** @param {Addresses} held */
  collect({ from, points }) {
    const shown = data.threads.map((_, thread) => isThreadShown(thread));
    this.points = [];
    for (let i = 0, position = from; i < points.length && position < this.axis.right; i += 3) {
      position += points[i];
      const thread = points[i + 2] >> 1;
      if (position >= this.axis.left && position < this.axis.right && shown[thread])
        this.points.push({ position, row: points[i + 1], thread, write: points[i + 2] % 2 === 1 });
    }
  }

  /**
   * Gives room to the rows that have a point in view. Addresses grow upward.
   * @param {Band[]} bands
   */
  layOut(bands) {
    const used = new Set(this.points.map((point) => point.row));
    this.rows = bands.flatMap((band) =>
      band.rows.map((address) => ({ band, address, top: 0, height: 0 })),
    );
    const shown = this.rows.filter((_, row) => used.has(row)).reverse();
    const groups = [...new Set(shown.map((row) => row.band))].map((band) => ({
      band,
      rows: shown.filter((row) => row.band === band),
      top: 0,
      height: 0,
    }));
    const fixed = AXIS_HEIGHT + groups.length * (LEAST_BAND_HEIGHT + BAND_GAP);
    const spare = Math.max(this.surface.root.clientHeight - fixed - 1, 0);
    let top = AXIS_HEIGHT;
    for (const group of groups) {
      group.top = top;
      group.height = LEAST_BAND_HEIGHT + (spare * group.rows.length) / shown.length;
      const step = group.height / group.rows.length;
      group.rows.forEach((row, i) => {
        row.height = clamp(step - 1, 1.5, 8);
        row.top = top + i * step + (step - row.height) / 2;
      });
      top += group.height + BAND_GAP;
    }
    return { groups, height: top };
  }

  update() {
    const { axis, surface } = this;
    const { left, right } = axis.update();
    const held = this.source.best(left, right);
    axis.request(this.source);
    if (!held) return;
    this.collect(held);
    const { groups, height } = this.layOut(held.bands);
    const context = surface.begin(height);
    const manyProcesses = new Set(held.bands.map((band) => data.threads[band.thread].pid)).size > 1;
    for (const { band, top, height: size } of groups) {
      const title = band.name === "[anonymous]" ? `anon ${band.rows[0]}` : band.name;
      const name = manyProcesses ? `${data.threads[band.thread].pid} ${title}` : title;
      context.fillStyle = themeValue("panel");
      context.fillRect(0, top, surface.width, size);
      surface.label(name, MARGIN, top + 9, LABEL_WIDTH - 16);
      if (size >= 32)
        surface.label(
          `rows of ${formatBytes(band.rowBytes)}`,
          MARGIN,
          top + 24,
          LABEL_WIDTH - 16,
          themeValue("muted"),
        );
    }
    context.globalAlpha = this.points.length > 5000 ? 0.55 : 0.9;
    for (const { position, row, write } of this.points) {
      context.fillStyle = write ? KIND_COLORS.write : KIND_COLORS.read;
      context.fillRect(
        axis.xOf(position),
        this.rows[row].top,
        Math.max(axis.scale - 1, 1.5),
        this.rows[row].height,
      );
    }
    context.globalAlpha = 1;
    axis.draw();
    const point = this.points[this.chosen()];
    context.strokeStyle = themeValue("text");
    if (point)
      context.strokeRect(axis.xOf(point.position) - 4, this.rows[point.row].top - 4, 10, 10);
    this.status.textContent = point
      ? this.describePoint(point).join("  ·  ")
      : "Up and Down choose an access, and Enter opens its instruction";
    fill(
      this.detail,
      `${formatInteger(this.points.length)} accesses`,
      held.grain > 1 && `, from one instruction in ${formatInteger(held.grain)}`,
      held.hiddenBands > 0 && `; ${held.hiddenBands} little-used areas are left out`,
    );
  }
}
