// SPDX-License-Identifier: GPL-3.0-or-later
// A canvas that fills its box and scrolls over content of any height.
import { el, hideTooltip, showTooltip } from "web/dom.js";
import { themeValue } from "web/theme.js";

export const ROW_HEIGHT = 19;
const TEXT_PADDING = 4;

/** @typedef {import("web/dom.js").Child} Child */

export class Surface {
  /**
   * @param {string} label For screen readers.
   * @param {() => void} draw Calls begin(), then paints.
   * @param {(x: number, y: number) => Child[] | undefined} describe The tooltip at a point.
   */
  constructor(label, draw, describe) {
    this.canvas = el("canvas", { role: "img", "aria-label": label });
    this.content = el("div", {}, this.canvas);
    this.root = el("div", { class: "surface", tabindex: 0, onscroll: draw }, this.content);
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.width = 0;
    this.height = 0;
    this.top = 0;
    this.textColor = "";
    this.letterWidth = 1;
    new ResizeObserver(() => this.root.isConnected && draw()).observe(this.root);
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("pointermove", (event) => {
      const lines = event.buttons ? undefined : describe(...this.locate(event));
      if (lines) showTooltip(event, lines);
      else hideTooltip();
    });
  }

  /**
   * @param {MouseEvent} event
   * @returns {[number, number]} In the content's pixels.
   */
  locate(event) {
    const box = this.canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top + this.top];
  }

  /** @param {number} contentHeight Clears the canvas; drawing then uses the content's pixels. */
  begin(contentHeight) {
    const { canvas, context, root } = this;
    this.content.style.height = `${contentHeight}px`;
    this.width = root.clientWidth;
    this.height = root.clientHeight;
    canvas.style.width = `${this.width}px`;
    canvas.style.height = `${this.height}px`;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    this.top = root.scrollTop;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(0, -this.top);
    context.font = `11.5px ${themeValue("mono")}`;
    context.textBaseline = "middle";
    this.textColor = themeValue("text");
    this.letterWidth = context.measureText("m").width;
    return context;
  }

  /** @param {number} y The top of a row. */
  isRowVisible(y) {
    return y + ROW_HEIGHT > this.top && y < this.top + this.height;
  }

  /** @param {number} y The top of a row. */
  revealRow(y) {
    const { root } = this;
    root.scrollTop = Math.min(y, Math.max(root.scrollTop, y + ROW_HEIGHT - root.clientHeight));
  }

  /**
   * As much of a text as fits. Of a C++ or Rust name the end says more than the start.
   * @param {string} text
   * @param {number} x
   * @param {number} middle
   * @param {number} width
   */
  label(text, x, middle, width, color = this.textColor) {
    const room = Math.floor(width / this.letterWidth);
    if (room < Math.min(3, text.length)) return;
    this.context.fillStyle = color;
    const head = text.includes("::") ? Math.floor(room / 4) : room - 1;
    const cut = `${text.slice(0, head)}…${text.slice(text.length - (room - 1 - head))}`;
    this.context.fillText(text.length > room ? cut : text, x, middle, width);
  }

  /**
   * A labelled box, one row high and cut to the canvas.
   * @param {number} left
   * @param {number} right
   * @param {number} y
   * @param {string} color
   * @param {string} text
   */
  box(left, right, y, color, text) {
    const x = Math.max(left, 0);
    const width = Math.min(right, this.width) - x;
    this.context.fillStyle = color;
    this.context.fillRect(x, y, width > 3 ? width - 1 : Math.max(width, 1), ROW_HEIGHT - 1);
    this.label(text, x + TEXT_PADDING, y + ROW_HEIGHT / 2, width - 2 * TEXT_PADDING);
  }
}
