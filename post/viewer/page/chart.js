// SPDX-License-Identifier: GPL-3.0-or-later
// Calls over the count of instructions, down to the single instruction.
import { el, fill, isTyping } from "web/dom.js";
import { formatInteger } from "web/format.js";
import { themeValue } from "web/theme.js";
import {
  AXIS_HEIGHT,
  ZoomAxis,
  cursor,
  jumpChoices,
  zoomButtons,
  zoomChoices,
} from "post/viewer/page/axis.js";
import { functionColor, moduleLegend, neutralColor } from "post/viewer/page/colors.js";
import { WindowSource, ask, data, moduleName, threadLabel } from "post/viewer/page/data.js";
import { clamp, isThreadShown, range, searchTest } from "post/viewer/page/model.js";
import { adjust, choice, choose } from "post/viewer/page/state.js";
import { StepList, describeAccess, stepAt } from "post/viewer/page/steps.js";
import { ROW_HEIGHT, Surface } from "post/viewer/page/surface.js";

/** From this many pixels for each, instructions are drawn one by one. */
const STEP_PIXELS = 4;
const STRIPE_PIXELS = 4;

/**
 * @typedef {import("post/viewer/page/data.js").Calls} Calls
 * @typedef {{start: number, end: number, id: number, merged?: boolean}} Box
 */

/** @type {WeakMap<Calls, Box[][]>} */
const unpacked = new WeakMap();

/** @param {Calls} calls */
function boxesOf(calls) {
  const rows =
    unpacked.get(calls) ??
    calls.rows.map((numbers) => {
      const boxes = [];
      for (let i = 0, end = calls.from; i < numbers.length; i += 3) {
        const start = end + numbers[i];
        end = start + numbers[i + 1];
        boxes.push({ start, end, id: Math.abs(numbers[i + 2]), merged: numbers[i + 2] < 0 });
      }
      return boxes;
    });
  unpacked.set(calls, rows);
  return rows;
}

/**
 * The index of the first box that ends after a position.
 * @param {Box[]} boxes
 * @param {number} position
 */
function firstAfter(boxes, position) {
  let [low, high] = [0, boxes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (boxes[middle].end <= position) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {number} depth */
function rowTop(depth) {
  return AXIS_HEIGHT + depth * ROW_HEIGHT;
}

function jumpField() {
  const field = el("input", {
    id: "jump",
    placeholder: "Go to instruction",
    "aria-label": "Go to instruction",
  });
  field.addEventListener("input", () => field.setCustomValidity(""));
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const at = Number(field.value.replace(/[\s,_]/g, "") || NaN);
    const isValid = Number.isInteger(at) && at >= data.from && at < data.to;
    field.setCustomValidity(isValid ? "" : `Give a number from ${data.from} to ${data.to - 1}.`);
    if (field.reportValidity()) choose(jumpChoices(at));
  });
  return field;
}

export class ChartView {
  constructor() {
    /** @type {Box[][]} */
    this.rows = [];
    this.grain = 1;
    this.revealed = "";
    this.source = new WindowSource("calls", data.calls, () => this.update());
    this.steps = new StepList(() => this.update());
    this.surface = new Surface(
      "Call chart",
      () => this.update(),
      (x, y) => this.describe(x, y),
    );
    this.axis = new ZoomAxis(this.surface, 0, (x, y, event) => this.onClick(x, y, event));
    this.legend = el("span", { class: "spacer" });
    this.detail = el("span", { class: "muted", id: "detail" });
    this.outcome = el("span", { id: "outcome", "aria-live": "polite" });
    this.finders = el(
      "span",
      { class: "buttons" },
      el("button", { onclick: () => this.find(true), title: "N" }, "Previous match"),
      el("button", { onclick: () => this.find(false), title: "n" }, "Next match"),
    );
    /** The row of the call that keys have chosen, in the stack at the cursor. */
    this.depth = Infinity;
    this.root = el(
      "div",
      { class: "view", id: "chart" },
      el(
        "div",
        { class: "bar" },
        this.legend,
        this.outcome,
        this.detail,
        this.finders,
        jumpField(),
        zoomButtons(),
      ),
      this.surface.root,
      this.steps.root,
      this.steps.values.root,
    );
    this.root.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (isTyping(event)) return;
    if (event.key.toLowerCase() === "n") this.find(event.key === "N");
    if (event.target !== this.surface.root) return;
    const stack = this.stackAt(cursor());
    const move = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key];
    if (move === undefined || stack.length < 2) return;
    event.preventDefault();
    this.depth = clamp(Math.min(this.depth, stack.length - 1) + move, 1, stack.length - 1);
    this.surface.revealRow(rowTop(this.depth));
    if (move) adjust({ at: cursor(), function: stack[this.depth].id });
    else this.zoomTo(stack[this.depth]);
  }

  /** @param {number} position Its thread, then each call that it is inside. */
  stackAt(position) {
    const stack = [];
    for (const boxes of this.rows) {
      const box = boxes[firstAfter(boxes, position)];
      if (!box || box.start > position) break;
      stack.push(box);
    }
    return stack;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  pointAt(x, y) {
    const position = Math.floor(this.axis.placeAt(x));
    const depth = Math.floor((y - AXIS_HEIGHT) / ROW_HEIGHT);
    const stack = this.stackAt(position);
    return { position, depth, box: stack[depth], isStep: depth === stack.length };
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {MouseEvent} event
   */
  onClick(x, y, event) {
    const { position, depth, box } = this.pointAt(x, y);
    if (event.detail > 1 && box) this.zoomTo(box);
    else adjust({ at: position, ...(box && depth ? { function: box.id } : {}) });
    this.revealed = choice("at");
    this.depth = depth;
  }

  /** @param {Box} box */
  zoomTo({ start, end }, isExact = false) {
    const margin = (end - start) / 20 + 2 * (isExact ? 1 : this.grain);
    choose({ at: start, ...zoomChoices(start - margin, end - start + 2 * margin) });
  }

  onSearch() {
    this.find(false);
  }

  /**
   * The first or the last matching box that starts in a range, among those that the page holds.
   * @param {number} from
   * @param {number} to
   * @param {boolean} back
   */
  findHeld(from, to, back) {
    const boxes = data.calls.flatMap((calls, index) => {
      const [threads, ...rows] = boxesOf(calls);
      const finer = data.calls.slice(0, index);
      return rows.flat().filter(
        ({ start, id }) =>
          start >= from &&
          start < to &&
          this.matches?.(id) &&
          // A box at a window's edge may be of a call that began before it.
          (start > calls.from || start === data.from) &&
          !finer.some((window) => start > window.from && start < window.to) &&
          isThreadShown(threads[firstAfter(threads, start)].id),
      );
    });
    return boxes.sort((a, b) => a.start - b.start).at(back ? -1 : 0);
  }

  /** @param {boolean} back */
  async find(back) {
    if (!this.matches) return;
    let { from, to } = range();
    if (choice("at") && back) to = Math.min(to, cursor());
    else if (choice("at")) from = Math.max(from, cursor() + 1);
    const query = { from, to, search: choice("search").trim(), back: back ? 1 : "" };
    const filters = { pid: choice("process"), tid: choice("thread") };
    const given = Object.entries({ ...query, ...filters }).filter(([, value]) => value !== "");
    const box =
      data.served && from < to
        ? (await ask("match", Object.fromEntries(given)))?.box
        : this.findHeld(from, to, back);
    const isSampled = !data.served && data.calls.some(({ grain }) => grain > 1);
    this.depth = Infinity;
    if (box) this.zoomTo(box, data.served);
    this.outcome.textContent = box ? "" : `No ${back ? "earlier" : "later"} match`;
    if (isSampled) this.outcome.append(box ? "" : ". ", "Only post -serve finds every call");
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describe(x, y) {
    const { position, depth, box, isStep } = this.pointAt(x, y);
    const held = this.steps.source.best(position, position + 1);
    if (isStep && held && this.axis.scale >= STEP_PIXELS) {
      const { address, text, accesses } = stepAt(held, position);
      return [
        text,
        `Instruction ${formatInteger(position)} at ${address}`,
        ...accesses.map(describeAccess),
      ];
    }
    if (!box) return undefined;
    const about = this.grain > 1 ? "About " : "";
    return [
      depth ? data.functions[box.id].name : threadLabel(box.id),
      depth > 0 && moduleName(box.id),
      box.merged && "Several calls, merged at this zoom",
      `${about}${formatInteger(box.end - box.start)} instructions from ${formatInteger(box.start)}`,
      el("span", { class: "muted" }, "Double-click to zoom"),
    ];
  }

  /** @param {number} depth */
  drawRow(depth) {
    const { axis, surface } = this;
    const boxes = this.rows[depth];
    for (let i = firstAfter(boxes, axis.left); i < boxes.length && boxes[i].start < axis.right;) {
      const { start, end, id, merged } = boxes[i];
      const left = axis.xOf(start);
      const thread = this.rows[0][firstAfter(this.rows[0], start)].id;
      surface.context.globalAlpha = isThreadShown(thread) ? 1 : 0.15;
      surface.box(
        left,
        axis.xOf(end),
        rowTop(depth),
        depth ? functionColor(id, this.matches) : neutralColor(),
        depth ? data.functions[id].name : threadLabel(id),
      );
      if (merged) this.drawStripes(left, axis.xOf(end), rowTop(depth));
      // One box for each pixel is all that can be seen.
      i = Math.max(i + 1, firstAfter(boxes, axis.placeAt(Math.floor(left) + 1)));
    }
    surface.context.globalAlpha = 1;
  }

  /**
   * Marks a box that holds several calls.
   * @param {number} left
   * @param {number} right
   * @param {number} top
   */
  drawStripes(left, right, top) {
    const { context, width } = this.surface;
    context.fillStyle = this.surface.textColor;
    for (let x = Math.max(left, 0); x < Math.min(right, width) - 1; x += STRIPE_PIXELS)
      context.fillRect(x, top + ROW_HEIGHT - 4, 1, 3);
  }

  drawChosen() {
    const { axis, surface } = this;
    const stack = choice("at") ? this.stackAt(cursor()) : [];
    const depth = Math.min(this.depth, stack.length - 1);
    if (depth < 1) return;
    const left = Math.max(axis.xOf(stack[depth].start), -1);
    const right = Math.min(axis.xOf(stack[depth].end), surface.width + 2);
    surface.context.strokeStyle = surface.textColor;
    surface.context.strokeRect(left + 0.5, rowTop(depth) + 0.5, right - left - 2, ROW_HEIGHT - 2);
  }

  drawSteps() {
    const { axis, surface } = this;
    const held = this.steps.fetch(axis.left, axis.right);
    const [plain, touching] = [themeValue("hover"), themeValue("border")];
    for (let position = axis.left; held && position < axis.right; position++) {
      const { text, accesses } = stepAt(held, position);
      const fits = text.length * surface.letterWidth + 8 < axis.scale;
      surface.box(
        axis.xOf(position),
        axis.xOf(position + 1),
        rowTop(this.stackAt(position).length),
        accesses.length ? touching : plain,
        fits ? text : text.split(" ")[0],
      );
    }
  }

  update() {
    const { surface } = this;
    const { left, right } = this.axis.update();
    const calls = this.source.best(left, right);
    this.axis.request(this.source);
    this.steps.update();
    this.rows = calls ? boxesOf(calls) : [];
    this.grain = calls?.grain ?? 1;
    this.matches = searchTest();
    this.finders.hidden = this.outcome.hidden = !this.matches;
    fill(this.legend, moduleLegend());
    fill(
      this.detail,
      `${formatInteger(right - left)} instructions`,
      this.grain > 1 && `, sampled every ${formatInteger(this.grain)}`,
      this.rows.some((row) => row.some((box) => box.merged)) &&
        "; striped boxes hold several calls",
    );
    const depth =
      this.rows.findLastIndex((boxes) => boxes[firstAfter(boxes, left)]?.start < right) + 1;
    surface.begin(rowTop(depth + 1));
    if (this.revealed !== choice("at")) {
      this.revealed = choice("at");
      const bottom = rowTop(this.stackAt(cursor()).length + 1);
      surface.root.scrollTop = clamp(surface.top, bottom - surface.height, bottom - rowTop(3));
    }
    for (let row = 0; row < depth; row++) if (surface.isRowVisible(rowTop(row))) this.drawRow(row);
    if (this.axis.scale >= STEP_PIXELS && this.grain === 1) this.drawSteps();
    this.drawChosen();
    this.axis.draw();
  }
}
