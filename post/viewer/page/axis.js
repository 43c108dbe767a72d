// SPDX-License-Identifier: GPL-3.0-or-later
// The scale above a chart, and the zoom that the call chart and the address map share.
import { el, isTyping } from "web/dom.js";
import { axisTicks, formatCount } from "web/format.js";
import { themeValue } from "web/theme.js";
import { data, formatPlace } from "post/viewer/page/data.js";
import { clamp, range } from "post/viewer/page/model.js";
import { adjust, choose, numberChoice } from "post/viewer/page/state.js";

export const AXIS_HEIGHT = 22;
/** Beside the timeline and the address map, so that their axes line up. */
export const LABEL_WIDTH = 170;
export const MARGIN = 12;
const NARROWEST = 12;
const JUMP_WIDTH = 200;
const TICK_SPACING = 130;

/** @typedef {import("post/viewer/page/surface.js").Surface} Surface */

/**
 * Draws over the top of what is in view.
 * @param {Surface} surface
 * @param {number} from
 * @param {number} to
 * @param {(at: number) => number} xOf
 */
export function drawAxis(surface, from, to, xOf) {
  const { context, top, width } = surface;
  const ticks = axisTicks(from, to, (xOf(to) - xOf(from)) / TICK_SPACING, 1);
  const isRound =
    data.traced && to > 1e5 && ticks.every((tick) => Number(tick.toPrecision(3)) === tick);
  context.fillStyle = themeValue("background");
  context.fillRect(0, top, width, AXIS_HEIGHT);
  for (const tick of ticks) {
    const text = isRound ? formatCount(tick) : formatPlace(tick);
    const x = Math.round(xOf(tick));
    context.fillStyle = themeValue("border");
    context.fillRect(x, top + 4, 1, AXIS_HEIGHT - 4);
    if (x + 4 + text.length * surface.letterWidth < width)
      surface.label(text, x + 4, top + AXIS_HEIGHT / 2, width, themeValue("muted"));
  }
}

/** The instructions in view. They lie inside the timeline's range. */
export function zoomed() {
  const { from, to } = range();
  const left = clamp(Math.floor(numberChoice("left") ?? from), from, to - 1);
  return { left, right: clamp(Math.ceil(numberChoice("right") ?? to), left + 1, to) };
}

/**
 * @param {number} start
 * @param {number} width
 */
export function zoomChoices(start, width) {
  const { from, to } = range();
  const size = Math.min(Math.max(Math.round(width), NARROWEST), to - from);
  const left = clamp(Math.round(start), from, to - size);
  return size === to - from ? { left: undefined, right: undefined } : { left, right: left + size };
}

/** The instruction that the cursor is on. */
export function cursor() {
  return clamp(Math.floor(numberChoice("at") ?? zoomed().left), data.from, data.to - 1);
}

/**
 * Choices that put the cursor on an instruction and bring it into view.
 * @param {number} at
 * @param {number} [width]
 */
export function cursorChoices(at, width) {
  const { from, to } = range();
  const { left, right } = zoomed();
  const size = width ?? right - left;
  if (size === right - left && at >= left && at < right) return { at };
  const start = Math.round(clamp(at - size / 2, data.from, data.to - size));
  const outside = at < from || at >= to ? { from: undefined, to: undefined } : {};
  return { at, left: start, right: start + size, ...outside };
}

/** @param {number} at Choices that show an instruction among its neighbours. */
export function jumpChoices(at) {
  return { view: "chart", ...cursorChoices(at, Math.min(JUMP_WIDTH, data.to - data.from)) };
}

/**
 * @param {number} factor
 * @param {number} [centre]
 */
function zoomBy(factor, centre) {
  const { left, right } = zoomed();
  const fixed = centre ?? (numberChoice("at") === undefined ? (left + right) / 2 : cursor());
  const round = factor > 1 ? Math.ceil : Math.floor;
  const width = Math.max(round((right - left) * factor), NARROWEST);
  adjust(zoomChoices(fixed - ((fixed - left) * width) / (right - left), width));
}

export function zoomButtons() {
  const reset = () => choose({ left: undefined, right: undefined });
  return el(
    "span",
    { class: "buttons" },
    el("button", { onclick: () => zoomBy(0.25), title: "Zoom in (+)" }, "+"),
    el("button", { onclick: () => zoomBy(4), title: "Zoom out (-)" }, "−"),
    el("button", { onclick: reset, title: "Show the whole range" }, "Fit"),
  );
}

/** Maps between pixels and instructions, and makes a surface zoom and pan. */
export class ZoomAxis {
  /**
   * @param {Surface} surface
   * @param {number} margin Pixels on the left that hold labels.
   * @param {(x: number, y: number, event: MouseEvent) => void} onClick
   */
  constructor(surface, margin, onClick) {
    this.surface = surface;
    this.margin = margin;
    this.left = 0;
    this.right = 1;
    /** @type {{x: number, y: number, left: number, top: number} | undefined} */
    let grab;
    let dragged = false;
    const { canvas, root } = surface;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(this.left, -event.deltaX);
      else
        zoomBy(2 ** (clamp(event.deltaY, -120, 120) / 150), this.placeAt(surface.locate(event)[0]));
    });
    canvas.addEventListener("pointerdown", (event) => {
      grab = { x: event.clientX, y: event.clientY, left: this.left, top: root.scrollTop };
      dragged = false;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!grab || !event.buttons) return;
      dragged ||= Math.hypot(event.clientX - grab.x, event.clientY - grab.y) > 3;
      if (!dragged) return;
      root.scrollTop = grab.top - (event.clientY - grab.y);
      this.pan(grab.left, event.clientX - grab.x);
    });
    canvas.addEventListener(
      "click",
      (event) => dragged || onClick(...surface.locate(event), event),
    );
    root.addEventListener("keydown", (event) => {
      if (isTyping(event)) return;
      if (event.key === "+" || event.key === "=") zoomBy(0.5);
      else if (event.key === "-") zoomBy(2);
      else if (event.key === "ArrowLeft") this.pan(this.left, surface.width / 4);
      else if (event.key === "ArrowRight") this.pan(this.left, -surface.width / 4);
    });
  }

  /** Takes up the current zoom. */
  update() {
    ({ left: this.left, right: this.right } = zoomed());
    return this;
  }

  get scale() {
    return (this.surface.width - this.margin - (this.margin && MARGIN)) / (this.right - this.left);
  }

  /** @param {number} at */
  xOf(at) {
    return this.margin + (at - this.left) * this.scale;
  }

  /** @param {number} x */
  placeAt(x) {
    return this.left + Math.max(x - this.margin, 0) / this.scale;
  }

  /**
   * @param {number} left
   * @param {number} pixels
   */
  pan(left, pixels) {
    adjust(zoomChoices(left - pixels / this.scale, this.right - this.left));
  }

  /**
   * Asks for what is in view and a margin, unless that is already there in full detail.
   * @param {import("post/viewer/page/data.js").WindowSource<any>} source
   */
  request(source) {
    const margin = Math.ceil((this.right - this.left) / 4);
    if (source.best(this.left, this.right)?.grain !== 1)
      source.request(this.left - margin, this.right + margin);
  }

  /** Draws the cursor and the scale. */
  draw() {
    const { context, top, height } = this.surface;
    const at = cursor();
    if (numberChoice("at") !== undefined && at >= this.left && at < this.right) {
      context.fillStyle = themeValue("text");
      context.globalAlpha = this.scale > 2 ? 0.14 : 0.8;
      context.fillRect(this.xOf(at), top, Math.max(this.scale, 1), height);
      context.globalAlpha = 1;
    }
    drawAxis(this.surface, this.left, this.right, (place) => this.xOf(place));
  }
}
