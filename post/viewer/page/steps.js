// SPDX-License-Identifier: GPL-3.0-or-later
// The instructions around the cursor, with the data that each touched.
import { el, fill } from "web/dom.js";
import { formatInteger } from "web/format.js";
import { cursor, cursorChoices } from "post/viewer/page/axis.js";
import { WindowSource, data, threadLabel } from "post/viewer/page/data.js";
import { clamp } from "post/viewer/page/model.js";
import { LINE_HEIGHT, functionCell, keyDistance, numberCell, row } from "post/viewer/page/rows.js";
import { adjust, choose } from "post/viewer/page/state.js";

const FETCH_MARGIN = 500;
const HEIGHT_SHARE = 0.36;

/** @typedef {import("post/viewer/page/data.js").Steps} Steps */

/**
 * @param {Steps} held
 * @param {number} position
 */
export function stepAt(held, position) {
  const [site, ...accesses] = [held.steps[position - held.from]].flat();
  const [address, func, offset, text, line] = held.sites[site];
  // The symbol says more than the address before it, and room is short.
  const short = text.replace(/0x[0-9a-f]+ </, "<");
  return {
    address,
    func,
    offset,
    text: short,
    line,
    accesses: accesses.map((i) => held.accesses[i]),
  };
}

/** @param {import("post/viewer/page/data.js").Access} access */
export function describeAccess([write, size, address, place]) {
  return `${write ? "write" : "read"} ${size} ${address}${place && ` ${place}`}`;
}

/** @param {number} distance */
function moveCursor(distance) {
  adjust(cursorChoices(clamp(cursor() + distance, data.from, data.to - 1)));
}

export class StepList {
  /** @param {() => void} onArrival */
  constructor(onArrival) {
    this.source = new WindowSource("steps", data.steps ? [data.steps] : [], onArrival);
    this.first = 0;
    this.rows = el("div", { class: "rows" });
    this.root = el(
      "div",
      { class: "list steps", role: "grid", tabindex: 0 },
      el(
        "div",
        { class: "head" },
        row(
          "",
          numberCell("Instruction"),
          numberCell("Address"),
          "Function",
          "Disassembly",
          "Data",
          "Source",
        ),
      ),
      this.rows,
    );
    this.root.addEventListener("keydown", (event) => {
      const distance = keyDistance(event, this.capacity);
      if (event.key === "Enter") this.open(cursor());
      if (!distance) return;
      event.preventDefault();
      moveCursor(distance);
    });
    this.root.addEventListener("wheel", (event) => {
      event.preventDefault();
      moveCursor(Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / 40));
    });
  }

  get capacity() {
    const height = (this.root.parentElement?.clientHeight ?? 0) * HEIGHT_SHARE;
    return Math.max(Math.floor(height / LINE_HEIGHT) - 1, 1);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  fetch(from, to) {
    const held = this.source.best(from, to);
    if (!held) this.source.request(from - FETCH_MARGIN, to + FETCH_MARGIN);
    return held;
  }

  /** @param {number} position */
  open(position) {
    const held = this.source.best(position, position + 1);
    if (held) choose({ view: "code", function: stepAt(held, position).func });
  }

  /**
   * @param {Steps} held
   * @param {number} position
   */
  render(held, position) {
    const { address, func, offset, text, line, accesses } = stepAt(held, position);
    const name = functionCell(func);
    const touched = accesses.map(describeAccess).join(", ");
    const events = [
      ...held.threads.filter(([at], i) => i && at === position).map(([, id]) => threadLabel(id)),
      ...held.notes.filter(([at]) => at === position + 1).map(([, note]) => note),
    ].join(", ");
    name.append(el("span", { class: "muted" }, `+0x${offset.toString(16)}`));
    const result = row(
      Boolean(data.functions[func].kernel) && "kernel",
      numberCell(formatInteger(position)),
      el("span", { class: "number muted" }, address),
      name,
      el("span", { class: "text", title: text }, text),
      el(
        "span",
        { title: `${touched} ${events}` },
        accesses.map((access) =>
          el("span", { class: access[0] ? "write" : "read" }, describeAccess(access)),
        ),
        events && el("span", { class: "event" }, events),
      ),
      el("span", { class: "muted tail", title: line }, el("bdi", {}, line)),
    );
    result.setAttribute("aria-selected", String(position === cursor()));
    result.addEventListener("click", (event) => {
      if (event.detail > 1) this.open(position);
      else if (getSelection()?.isCollapsed) moveCursor(position - cursor());
    });
    return result;
  }

  update() {
    const at = cursor();
    const count = Math.min(this.capacity, data.to - data.from);
    const isNear = at >= this.first - 1 && at <= this.first + count;
    const wanted = isNear ? clamp(this.first, at - count + 1, at) : at - Math.floor(count / 2);
    this.first = clamp(wanted, data.from, data.to - count);
    const held = this.fetch(this.first, this.first + count) ?? this.source.best(at, at + 1);
    if (held) {
      const positions = Array.from({ length: count }, (_, i) => this.first + i);
      fill(
        this.rows,
        positions
          .filter((position) => position >= held.from && position < held.to)
          .map((position) => this.render(held, position)),
      );
    } else if (data.steps && !data.served) {
      fill(
        this.rows,
        el(
          "p",
          { class: "notice" },
          `This page holds instructions ${formatInteger(data.steps.from)} to `,
          `${formatInteger(data.steps.to - 1)} one by one. `,
          `For these, use post -serve, or post -html -skip ${this.first}.`,
        ),
      );
    }
  }
}
