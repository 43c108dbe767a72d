// SPDX-License-Identifier: GPL-3.0-or-later
// A table of any length, of which only the rows in view exist, with a row that keys move.
import { el, fill, isTyping } from "web/dom.js";
import { formatPercent } from "web/format.js";
import { functionColor, swatch } from "post/viewer/page/colors.js";
import { data } from "post/viewer/page/data.js";
import { clamp } from "post/viewer/page/model.js";

export const LINE_HEIGHT = 22;

/**
 * @typedef {object} RowSource
 * @property {(index: number) => HTMLElement} render
 * @property {(index: number) => void} [onSelect]
 * @property {(index: number) => void} [onOpen] Enter, or a double click.
 */

/**
 * @param {string | false} classes
 * @param {(import("web/dom.js").Child)[]} cells
 */
export function row(classes, ...cells) {
  const wrapped = cells.map((cell) => (cell instanceof Element ? cell : el("span", {}, cell)));
  for (const cell of wrapped) cell.setAttribute("role", "gridcell");
  return el("div", { class: `row ${classes || ""}`, role: "row" }, wrapped);
}

/** @param {import("web/dom.js").Child} text */
export function numberCell(text) {
  return el("span", { class: "number" }, text);
}

/**
 * A percentage over a bar.
 * @param {number} part
 * @param {number} whole
 */
export function shareCell(part, whole) {
  const style = `--share: ${whole ? (100 * part) / whole : 0}%`;
  return el("span", { class: "number share", style }, part > 0 && formatPercent(part, whole));
}

/**
 * @param {number} func
 * @param {import("web/dom.js").Child} [before]
 */
export function functionCell(func, before) {
  const { name, signature, inlined } = data.functions[func];
  return el(
    "span",
    { class: "name", title: signature ?? name },
    before,
    swatch(functionColor(func)),
    name,
    inlined && el("span", { class: "tag" }, "inlined"),
  );
}

/**
 * How far a key moves through rows.
 * @param {KeyboardEvent} event
 * @param {number} page
 * @returns {number | undefined}
 */
export function keyDistance(event, page) {
  if (isTyping(event)) return undefined;
  return {
    ArrowUp: -1,
    ArrowDown: 1,
    PageUp: -page,
    PageDown: page,
    Home: -Infinity,
    End: Infinity,
  }[event.key];
}

export class RowList {
  /**
   * @param {string} kind A class, which sets the columns.
   * @param {RowSource} source
   */
  constructor(kind, source) {
    this.source = source;
    this.count = 0;
    this.selected = -1;
    this.head = el("div", { class: "head" });
    this.rows = el("div", { class: "rows" });
    this.body = el("div", {}, this.rows);
    this.root = el(
      "div",
      { class: `list ${kind}`, role: "grid", tabindex: 0 },
      this.head,
      this.body,
    );
    this.root.addEventListener("scroll", () => this.draw());
    this.root.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.draw()).observe(this.root);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const distance = keyDistance(event, Math.floor(this.root.clientHeight / LINE_HEIGHT) - 2);
    if (!this.count || event.target !== this.root) return;
    if (distance) this.select(clamp(this.selected + distance, 0, this.count - 1));
    else if (event.key === "Enter" && this.selected >= 0) this.source.onOpen?.(this.selected);
    else return;
    event.preventDefault();
  }

  /** @param {number} index */
  select(index) {
    this.selected = index;
    this.reveal(index, false);
    this.draw();
    this.source.onSelect?.(index);
  }

  /**
   * Scrolls to a row that is out of view.
   * @param {number} index
   * @param {boolean} centred
   */
  reveal(index, centred) {
    const { root } = this;
    const top = index * LINE_HEIGHT;
    const room = root.clientHeight - this.head.offsetHeight - LINE_HEIGHT;
    const nearest = clamp(root.scrollTop, top - room, top);
    if (index >= 0 && nearest !== root.scrollTop)
      root.scrollTop = centred ? top - room / 2 : nearest;
  }

  /**
   * @param {HTMLElement} head
   * @param {number} count
   */
  show(head, count) {
    fill(this.head, head);
    this.count = count;
    this.body.style.height = `${count * LINE_HEIGHT}px`;
    this.draw();
  }

  draw() {
    const first = Math.floor(this.root.scrollTop / LINE_HEIGHT);
    const end = Math.min(this.count, first + Math.ceil(this.root.clientHeight / LINE_HEIGHT));
    const lines = [];
    for (let index = first; index < end; index++) {
      const line = this.source.render(index);
      line.setAttribute("aria-selected", String(index === this.selected));
      // The first click redraws the row, so the browser sends no dblclick.
      line.addEventListener("click", (event) => {
        if (event.target instanceof Element && event.target.closest("a, button")) return;
        if (event.detail > 1) this.source.onOpen?.(index);
        else if (getSelection()?.isCollapsed) this.select(index);
      });
      lines.push(line);
    }
    this.rows.style.transform = `translateY(${first * LINE_HEIGHT}px)`;
    fill(this.rows, lines);
  }
}
