// SPDX-License-Identifier: GPL-3.0-or-later
// A lane for each thread and counter. Dragging chooses the range that every view shows.
import { el, isTyping } from "web/dom.js";
import { formatColor, formatPercent } from "web/format.js";
import { themeValue } from "web/theme.js";
import { AXIS_HEIGHT, LABEL_WIDTH, MARGIN, drawAxis, zoomed } from "post/viewer/page/axis.js";
import { KIND_COLORS, legend } from "post/viewer/page/colors.js";
import {
  data,
  describeWeight,
  formatCounter,
  formatPlace,
  threadLabel,
} from "post/viewer/page/data.js";
import { clamp, isThreadShown, range } from "post/viewer/page/model.js";
import { choice, choose, numberChoice } from "post/viewer/page/state.js";
import { Surface } from "post/viewer/page/surface.js";

const LANE_HEIGHT = 28;
const FIRST_THREADS = 4;
const LANES_IN_VIEW = 5.5;
const KINDS = /** @type {const} */ (["kernel", "user", "waiting"]);

/**
 * @typedef {import("post/viewer/page/data.js").Moment} Moment
 * @typedef {import("post/viewer/page/data.js").Counter} Counter
 * @typedef {object} ThreadLane
 * @property {number} thread
 * @property {number[]} weights For each slice and kind.
 * @property {number[]} depths For each slice, the sum of weight times call depth.
 * @property {number} total
 * @property {Moment[]} moments
 */

/** @param {ThreadLane} lane */
function crashed({ thread }) {
  return Number(thread === data.crash?.thread);
}

function threadLanes() {
  /** @type {ThreadLane[]} */
  const lanes = data.threads.map((_, thread) => ({
    thread,
    weights: [],
    depths: [],
    total: 0,
    moments: [],
  }));
  const depthOf = [0];
  data.tree.parents.forEach((parent, id) => id && depthOf.push(depthOf[parent] + 1));
  data.slices.forEach((cells, slice) => {
    for (let i = 0; i < cells.length; i += 3) {
      const { thread, state } = data.tracks[cells[i + 1]];
      const { kernel } = data.functions[data.tree.functions[cells[i]]];
      const kind = KINDS.indexOf(state !== "running" ? "waiting" : kernel ? "kernel" : "user");
      const { weights, depths } = lanes[thread];
      depths[slice] = (depths[slice] ?? 0) + cells[i + 2] * depthOf[cells[i]];
      const at = slice * KINDS.length + kind;
      weights[at] = (weights[at] ?? 0) + cells[i + 2];
      if (state === "running") lanes[thread].total += cells[i + 2];
    }
  });
  if (data.crash) {
    const { thread, at, signal } = data.crash;
    lanes[thread].moments.push({ thread, at, kind: "crash", text: signal, color: 0 });
  }
  for (const moment of data.moments) lanes[moment.thread].moments.push(moment);
  return lanes
    .filter((lane) => lane.weights.length || lane.moments.length)
    .sort((a, b) => crashed(b) - crashed(a) || b.total - a.total);
}

/**
 * @param {ThreadLane} lane
 * @param {number} slice
 */
function sliceWeights(lane, slice) {
  return KINDS.map((_, kind) => lane.weights[slice * KINDS.length + kind] ?? 0);
}

/**
 * @param {ThreadLane} lane
 * @param {number} slice
 */
function meanDepth(lane, slice) {
  return lane.depths[slice] / sliceWeights(lane, slice).reduce((a, b) => a + b);
}

/** @param {Moment} moment */
function momentColor({ kind, color }) {
  if (kind === "mark") return color ? formatColor(color) : themeValue("text");
  return kind === "gap" ? KIND_COLORS.gap : KIND_COLORS.waiting;
}

/**
 * @param {number} first
 * @param {number} end
 */
function chooseSlices(first, end) {
  const whole = first <= 0 && end >= data.slices.length;
  const at = (/** @type {number} */ slice) =>
    whole ? undefined : data.from + slice * data.sliceWidth;
  choose({ from: at(first), to: at(end), left: undefined, right: undefined, at: undefined });
}

export class Timeline {
  constructor() {
    const threads = threadLanes();
    // The counters must not drown among many threads.
    /** @type {(ThreadLane | Counter)[]} */
    this.lanes = [
      ...threads.slice(0, FIRST_THREADS),
      ...data.counters,
      ...threads.slice(FIRST_THREADS),
    ];
    const weights = threads.flatMap((lane) => lane.weights);
    const isCounted = !data.traced && data.unit !== "nanoseconds";
    this.fullSlice = isCounted ? weights.reduce((a, b) => Math.max(a, b), 1) : data.sliceWidth;
    /** @type {[number, number] | undefined} */
    this.drag = undefined;
    /** @type {Surface} */
    this.surface = new Surface(
      "Timeline",
      () => this.update(),
      (x, y) => this.describe(x, y),
    );
    const lanesInView = data.tracks.length ? LANES_IN_VIEW : 2 * LANES_IN_VIEW;
    const height = AXIS_HEIGHT + Math.min(this.lanes.length, lanesInView) * LANE_HEIGHT + 2;
    this.surface.root.style.height = `${height}px`;
    this.root = el("section", { id: "timeline" }, this.surface.root);
    this.legend = legend(
      KINDS.filter((_, kind) =>
        threads.some((lane) => lane.weights.some((_w, at) => at % KINDS.length === kind)),
      ).map((kind) => [KIND_COLORS[kind], kind]),
    );
    if (data.traced) this.legend.append(el("span", {}, "darker: call depth"));
    this.listen();
  }

  /** @param {number} at */
  xOf(at) {
    const width = this.surface.width - LABEL_WIDTH - MARGIN;
    return LABEL_WIDTH + ((at - data.from) / (data.to - data.from)) * width;
  }

  /** @param {number} slice */
  edgesOf(slice) {
    return [slice, slice + 1].map((edge) =>
      Math.round(this.xOf(Math.min(data.from + edge * data.sliceWidth, data.to))),
    );
  }

  /** @param {number} x */
  placeAt(x) {
    const share = (x - LABEL_WIDTH) / (this.surface.width - LABEL_WIDTH - MARGIN);
    return data.from + clamp(share, 0, 1) * (data.to - data.from);
  }

  /** @param {number} x */
  sliceAt(x) {
    return Math.min(
      Math.floor((this.placeAt(x) - data.from) / data.sliceWidth),
      data.slices.length - 1,
    );
  }

  /** @param {number} y */
  laneAt(y) {
    if (y - this.surface.top < AXIS_HEIGHT) return undefined;
    return this.lanes[Math.floor((y - AXIS_HEIGHT) / LANE_HEIGHT)];
  }

  listen() {
    const { canvas, root } = this.surface;
    canvas.addEventListener("pointerdown", (event) => {
      const [x, y] = this.surface.locate(event);
      const lane = this.laneAt(y);
      if (event.button) return;
      if (x >= LABEL_WIDTH) {
        this.drag = [x, x];
        canvas.setPointerCapture(event.pointerId);
      } else if (lane) {
        const { tid } = data.threads[lane.thread];
        choose({ thread: numberChoice("thread") === tid ? undefined : tid, process: undefined });
      }
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!this.drag) return;
      this.drag[1] = this.surface.locate(event)[0];
      this.update();
    });
    canvas.addEventListener("pointerup", () => {
      if (!this.drag) return;
      const [left, right] = this.drag.sort((a, b) => a - b);
      this.drag = undefined;
      if (right - left < 3) chooseSlices(0, data.slices.length);
      else chooseSlices(this.sliceAt(left), this.sliceAt(right) + 1);
    });
    root.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { first, end } = range();
    const step = Math.ceil((end - first) / 4);
    const left = Math.min(step, first);
    const right = Math.min(step, data.slices.length - end);
    const moves = {
      ArrowLeft: [-left, -left],
      ArrowRight: [right, right],
      "-": [-left, right],
      "+": end - first > 2 * step ? [step, -step] : [0, 0],
    };
    const move = isTyping(event)
      ? undefined
      : Object.entries(moves).find(([key]) => key === event.key)?.[1];
    if (!move) return;
    event.preventDefault();
    chooseSlices(first + move[0], end + move[1]);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describe(x, y) {
    const lane = this.laneAt(y);
    if (!lane) return undefined;
    const { pid, process } = data.threads[lane.thread];
    if ("points" in lane) {
      const { points } = lane;
      let i = 0;
      while (i + 3 < points.length && points[i + 3] <= this.placeAt(x)) i += 3;
      const values = [...new Set([points[i + 1], points[i + 2]])]
        .map((value) => formatCounter(value, lane.unit))
        .join(" to ");
      return [lane.name, `${values} at ${formatPlace(points[i])}`, `Process ${process} ${pid}`];
    }
    if (x < LABEL_WIDTH)
      return [threadLabel(lane.thread), `Process ${process} ${pid}`, "Click to show it alone"];
    const near = lane.moments.filter(({ at }) => Math.abs(this.xOf(at) - x) < 5).slice(0, 6);
    const weights = sliceWeights(lane, this.sliceAt(x));
    const sum = weights.reduce((a, b) => a + b);
    return [
      `${threadLabel(lane.thread)} at ${formatPlace(this.placeAt(x))}`,
      ...near.map(({ kind, text, at }) => `${kind} at ${formatPlace(at)}: ${text}`),
      ...weights.map(
        (weight, kind) =>
          weight > 0 &&
          `${KINDS[kind]}: ${formatPercent(weight, sum)}, ${describeWeight(weight, data.unit)}`,
      ),
      data.traced &&
        sum > 0 &&
        `Mean call depth (the darker part): ${Math.round(meanDepth(lane, this.sliceAt(x)))}`,
    ];
  }

  /**
   * @param {ThreadLane} lane
   * @param {number} top
   */
  drawThread(lane, top) {
    const { context } = this.surface;
    const height = LANE_HEIGHT - 4;
    for (let slice = 0; slice < data.slices.length; slice++) {
      const from = data.from + slice * data.sliceWidth;
      const to = Math.min(from + data.sliceWidth, data.to);
      const [left, right] = this.edgesOf(slice);
      const weights = sliceWeights(lane, slice);
      const sum = weights.reduce((a, b) => a + b);
      const full = Math.max(sum, (this.fullSlice * (to - from)) / data.sliceWidth);
      let bottom = top + height;
      weights.forEach((weight, kind) => {
        const size = weight && Math.min(Math.max((height * weight) / full, 1), bottom - top);
        context.fillStyle = KIND_COLORS[KINDS[kind]];
        context.fillRect(left, (bottom -= size), right - left, size);
      });
    }
    if (data.traced) this.drawDepth(lane, top, height);
    this.drawMoments(lane, top, height);
  }

  /**
   * A thread always runs on an axis of instructions, so its call depth shows the phases.
   * @param {ThreadLane} lane
   * @param {number} top
   * @param {number} height
   */
  drawDepth(lane, top, height) {
    const { context } = this.surface;
    const depths = lane.depths.map((_, slice) => meanDepth(lane, slice));
    const deepest = depths.reduce((a, b) => Math.max(a, b), 1);
    context.fillStyle = `${themeValue("background")}70`;
    depths.forEach((depth, slice) => {
      const [left, right] = this.edgesOf(slice);
      context.fillRect(left, top, right - left, height * (1 - depth / deepest));
    });
  }

  /**
   * @param {ThreadLane} lane
   * @param {number} top
   * @param {number} height
   */
  drawMoments(lane, top, height) {
    const { context } = this.surface;
    const marks = lane.moments.filter(({ kind }) => kind === "mark");
    for (const moment of lane.moments) {
      context.fillStyle = momentColor(moment);
      if (moment.kind !== "mark") context.fillRect(this.xOf(moment.at) - 1, top, 2, height / 3);
    }
    marks.forEach((mark, i) => {
      const x = this.xOf(mark.at);
      const room = Math.min(
        this.xOf(marks[i + 1]?.at ?? data.to) - x - 10,
        mark.text.length * this.surface.letterWidth + 1,
      );
      context.fillStyle = themeValue("background");
      context.fillRect(x - 2, top, 4, height);
      if (room > 3 * this.surface.letterWidth || room > mark.text.length * this.surface.letterWidth)
        context.fillRect(x, top, room + 8, 14);
      context.fillStyle = momentColor(mark);
      context.fillRect(x - 1, top, 2, height);
      this.surface.label(mark.text, x + 4, top + 7, room);
    });
    if (!data.crash || !crashed(lane)) return;
    const x = this.xOf(data.crash.at);
    const width = data.crash.signal.length * this.surface.letterWidth + 8;
    const left = x - width < LABEL_WIDTH ? x : x - width;
    context.fillStyle = themeValue("bad");
    context.fillRect(x - 2, top, 3, height);
    context.fillRect(left, top, width, 15);
    this.surface.label(data.crash.signal, left + 3, top + 8, width, themeValue("background"));
  }

  /**
   * @param {Counter} counter
   * @param {number} top
   */
  drawCounter({ points }, top) {
    const { context } = this.surface;
    const values = points.filter((_, i) => i % 3);
    const least = Math.min(0, ...values);
    const span = Math.max(...values) - least || 1;
    const yOf = (/** @type {number} */ value) =>
      top + 1 + (LANE_HEIGHT - 6) * (1 - (value - least) / span);
    context.beginPath();
    for (let i = 0; i < points.length; i += 3) {
      context.lineTo(this.xOf(points[i]), yOf(points[i + 1]));
      context.lineTo(this.xOf(points[i]), yOf(points[i + 2]));
    }
    context.lineTo(this.xOf(points[points.length - 3]) + 2, yOf(points[points.length - 1]));
    context.strokeStyle = themeValue("good");
    context.lineWidth = 1.5;
    context.stroke();
    context.lineTo(this.xOf(points[points.length - 3]) + 2, yOf(0));
    context.lineTo(this.xOf(points[0]), yOf(0));
    context.fillStyle = `${themeValue("good")}30`;
    context.fill();
  }

  update() {
    const { surface } = this;
    const context = surface.begin(AXIS_HEIGHT + this.lanes.length * LANE_HEIGHT);
    const [start, end] = [this.xOf(data.from), this.xOf(data.to)];
    this.lanes.forEach((lane, index) => {
      const top = AXIS_HEIGHT + index * LANE_HEIGHT + 2;
      if (top + LANE_HEIGHT < surface.top || top > surface.top + surface.height) return;
      context.globalAlpha = "points" in lane || isThreadShown(lane.thread) ? 1 : 0.3;
      context.fillStyle = themeValue("panel");
      context.fillRect(start, top, end - start, LANE_HEIGHT - 4);
      surface.label(
        "points" in lane ? lane.name : threadLabel(lane.thread),
        MARGIN,
        top + LANE_HEIGHT / 2 - 2,
        LABEL_WIDTH - MARGIN - 4,
      );
      if ("points" in lane) this.drawCounter(lane, top);
      else this.drawThread(lane, top);
    });
    const chosen = range();
    const [left, right] = this.drag?.map((x) => clamp(x, start, end)).sort((a, b) => a - b) ?? [
      this.xOf(chosen.from),
      this.xOf(chosen.to),
    ];
    if (this.drag || !chosen.whole) {
      context.globalAlpha = 0.7;
      context.fillStyle = themeValue("background");
      context.fillRect(start, surface.top, left - start, surface.height);
      context.fillRect(right, surface.top, end - right, surface.height);
      context.globalAlpha = 1;
      context.fillStyle = themeValue("accent");
      for (const x of [left, right]) context.fillRect(x - 1, surface.top, 2, surface.height);
    }
    context.globalAlpha = 1;
    drawAxis(surface, data.from, data.to, (at) => this.xOf(at));
    if (choice("left") && ["chart", "addresses"].includes(choice("view"))) {
      const [near, far] = [this.xOf(zoomed().left), this.xOf(zoomed().right)];
      context.strokeStyle = themeValue("text");
      context.lineWidth = 1.5;
      context.strokeRect(
        near,
        surface.top + AXIS_HEIGHT,
        far - near,
        surface.height - AXIS_HEIGHT - 2,
      );
    }
    surface.label(
      data.traced ? "instructions" : "time",
      MARGIN,
      surface.top + AXIS_HEIGHT / 2,
      LABEL_WIDTH,
      themeValue("muted"),
    );
  }
}
