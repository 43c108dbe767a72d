// SPDX-License-Identifier: GPL-3.0-or-later
// The registers and data at the cursor, and the way from an access to the write before it.
import { el, fill } from "web/dom.js";
import { cursor, cursorChoices } from "post/viewer/page/axis.js";
import { ask, data } from "post/viewer/page/data.js";
import { choose } from "post/viewer/page/state.js";

/**
 * @param {string} name
 * @param {string} hex
 */
function valueCell(name, hex) {
  return el("span", {}, el("span", { class: "muted" }, name), " ", hex.replace(/^0+(?=.)/, ""));
}

/** @param {import("post/viewer/page/data.js").Writer} writer */
function describeWriter({ at, byKernel, raced, doubted }) {
  if (at === undefined) return "Nothing in the trace wrote this before.";
  if (at < data.from) return `Instruction ${at} wrote this, before the selected part.`;
  return [
    byKernel
      ? "The kernel made the previous write, after this instruction."
      : "The previous write.",
    raced && "Another thread wrote at about the same time, so it may have been later.",
    doubted && "Code that is not in the trace may have written since.",
  ]
    .filter(Boolean)
    .join(" ");
}

export class ValuePane {
  constructor() {
    this.shownAt = -1;
    this.remarkAt = -1;
    this.remark = el("div", { class: "status", id: "writer", "aria-live": "polite", hidden: true });
    this.values = el("div", { class: "mono", id: "values", tabindex: 0, hidden: !data.hasValues });
    this.root = el("div", {}, this.remark, this.values);
  }

  /**
   * @param {number} position
   * @param {number} access Its index among those of the instruction.
   */
  async goToWriter(position, access) {
    const writer = await ask("writer", { at: position, access });
    if (!writer) return;
    this.remarkAt = writer.at >= data.from ? writer.at : position;
    this.remark.textContent = describeWriter(writer);
    choose(cursorChoices(this.remarkAt));
  }

  async update() {
    const at = cursor();
    this.remark.hidden = at !== this.remarkAt;
    if (!data.hasValues || at === this.shownAt) return;
    this.shownAt = at;
    this.values.classList.add("stale");
    /** @type {import("post/viewer/page/data.js").Values | undefined} */
    const values = await ask("values", { at });
    if (at !== this.shownAt) return;
    this.values.classList.remove("stale");
    fill(
      this.values,
      (values?.data ?? []).map((hex) => valueCell("data", hex)),
      (values?.registers ?? []).map(([name, hex]) => valueCell(name, hex)),
    );
  }
}
