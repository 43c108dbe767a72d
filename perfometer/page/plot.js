// SPDX-License-Identifier: MIT
// Draws a metric over time. Each value is as wide as the time that it covers, so the area under a
// rate is the count however unevenly it was sampled.
import { axisTicks, formatColor } from "web/format.js";
import { isDark, onThemeChange, themeValue } from "web/theme.js";
import { formatTime, formatValue, view } from "perfometer/page/model.js";

/** @typedef {import("perfometer/page/model.js").Graph} Graph */
/** @typedef {import("perfometer/page/model.js").Interval} Interval */
/**
 * The plotting area in CSS pixels, and the ranges that it shows.
 * @typedef {{left: number, top: number, right: number, bottom: number, from: number, to: number,
 *   low: number, high: number}} Frame
 */

const PHASE_STRIP = 20;
const TIME_AXIS = 22;
const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];

function readTheme() {
  const names = ["accent", "border", "muted", "text", "bad", "sans"];
  return Object.fromEntries(names.map((name) => [name, themeValue(name)]));
}

let theme = readTheme();
onThemeChange(() => (theme = readTheme()));

/**
 * A phase's colour, lightened or darkened until it stands out from the page.
 * @param {number} rgb
 */
export function visibleColor(rgb) {
  const channels = [rgb >> 16, (rgb >> 8) & 255, rgb & 255];
  const light = (0.2126 * channels[0] + 0.7152 * channels[1] + 0.0722 * channels[2]) / 255;
  const lighten = isDark() ? Math.max(0, (0.42 - light) / (1 - light + 1e-9)) : 0;
  const darken = isDark() ? 1 : Math.min(1, 0.6 / light);
  const [red, green, blue] = channels.map((c) => Math.round((c + (255 - c) * lighten) * darken));
  return formatColor((red << 16) | (green << 8) | blue);
}

/** @type {(frame: Frame, time: number) => number} */
const xOf = ({ left, right, from, to }, time) =>
  left + ((time - from) / (to - from)) * (right - left);
/** @type {(frame: Frame, value: number) => number} */
const yOf = ({ top, bottom, low, high }, value) =>
  bottom - ((value - low) / (high - low)) * (bottom - top);

/**
 * From zero to a round number.
 * @param {Graph[]} graphs
 */
export function valueRange(graphs) {
  let [low, high] = [0, 0];
  for (const { values } of graphs)
    for (const [, , value] of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  if (low === high) return { low, high: 1 };
  const ticks = axisTicks(0, high - low, 10);
  return {
    low: Math.floor(low / ticks[1]) * ticks[1],
    high: (Math.floor(high / ticks[1]) + 1) * ticks[1],
  };
}

/** @param {Graph} graph A young program fills its window from the left. */
function timeRange(graph) {
  const mayGrow = view.to !== null || !["ended", "lost"].includes(graph.state);
  return {
    from: graph.from,
    to: Math.max(graph.to, graph.from + ((mayGrow && view.seconds) || 1e-3)),
  };
}

/**
 * The stretches of one colour.
 * @param {Graph} graph
 */
function stretches(graph) {
  const marked = graph.phases.map(([start, color, label], i) => ({
    start: Math.max(start, graph.from),
    end: graph.phases[i + 1]?.[0] ?? Math.min(graph.to, graph.last),
    color: visibleColor(color),
    label,
    marked: true,
  }));
  const end = marked[0]?.start ?? graph.to;
  return [{ start: graph.from, end, color: theme.accent, label: "", marked: false }, ...marked];
}

/**
 * A paint whose colour at each x is that of the phase there.
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Graph} graph
 */
function phasePaint(context, frame, graph) {
  const paint = context.createLinearGradient(frame.left, 0, frame.right, 0);
  const share = (/** @type {number} */ time) =>
    Math.min(1, Math.max(0, (time - frame.from) / (frame.to - frame.from)));
  let before = theme.accent;
  for (const { start, color } of stretches(graph)) {
    paint.addColorStop(share(start), before);
    paint.addColorStop(share(start), color);
    before = color;
  }
  return paint;
}

/**
 * Splits values where time is missing between them.
 * @param {Interval[]} values
 */
export function unbrokenRuns(values) {
  /** @type {Interval[][]} */
  const runs = [];
  values.forEach((value, i) => {
    const slack = Math.max(1e-3, (value[1] - value[0]) / 100);
    if (!i || value[0] - values[i - 1][1] > slack) runs.push([]);
    runs[runs.length - 1].push(value);
  });
  return runs;
}

/** @typedef {(context: CanvasRenderingContext2D, frame: Frame, run: Interval[]) => void} Style */
/** @type {Record<string, Style>} */
const STYLES = {
  line(context, frame, values) {
    for (const run of unbrokenRuns(values)) {
      const path = new Path2D();
      for (const [start, end, value] of run) {
        // Level across the interval, so that a long one is not drawn as a slope.
        const [left, right, y] = [xOf(frame, start), xOf(frame, end), yOf(frame, value)];
        const corner = Math.min((right - left) / 2, 2);
        path.lineTo(left + corner, y);
        path.lineTo(right - corner, y);
      }
      const area = new Path2D(path);
      area.lineTo(xOf(frame, run[run.length - 1][1]), yOf(frame, 0));
      area.lineTo(xOf(frame, run[0][0]), yOf(frame, 0));
      context.globalAlpha = 0.16;
      context.fill(area);
      context.globalAlpha = 1;
      context.stroke(path);
    }
  },
  bar(context, frame, values) {
    for (const [start, end, value] of values) {
      const width = xOf(frame, end) - xOf(frame, start);
      const height = yOf(frame, value) - yOf(frame, 0);
      context.fillRect(
        xOf(frame, start),
        yOf(frame, 0),
        width > 3 ? width - 1 : width + 0.3,
        height || -1,
      );
    }
  },
  scatter(context, frame, values) {
    for (const [start, end, value] of values) {
      context.beginPath();
      context.arc(xOf(frame, (start + end) / 2), yOf(frame, value), context.lineWidth + 0.6, 0, 7);
      context.fill();
    }
  },
};

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Graph} graph
 */
function drawValues(context, frame, graph) {
  context.save();
  context.beginPath();
  context.rect(frame.left, 0, frame.right - frame.left, frame.bottom + 3);
  context.clip();
  context.fillStyle = context.strokeStyle = phasePaint(context, frame, graph);
  context.lineJoin = context.lineCap = "round";
  STYLES[view.style](context, frame, graph.values);
  context.restore();
}

/**
 * Gives a cleared context in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function prepare(canvas, width, height) {
  const [wide, high] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== wide || canvas.height !== high) [canvas.width, canvas.height] = [wide, high];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width + 1, height + 1);
  return context;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {number} origin The time that reads 0.
 */
function drawTimeAxis(context, frame, origin) {
  const [from, to] = [frame.from - origin, frame.to - origin];
  const most = Math.max(3, (frame.right - frame.left) / 70);
  const clockStep = (to - from) / most > 10 && CLOCK_STEPS.find((s) => s >= (to - from) / most);
  const ticks = clockStep
    ? axisTicks(from / clockStep, to / clockStep, most, 1).map((tick) => tick * clockStep)
    : axisTicks(from, to, most);
  const step = ticks.length > 1 ? ticks[1] - ticks[0] : to - from;
  const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-6));
  context.textAlign = "center";
  for (const tick of ticks) {
    const [x, text] = [xOf(frame, origin + tick), formatTime(tick, digits)];
    context.fillStyle = theme.border;
    context.fillRect(Math.round(x), frame.bottom, 1, 5);
    context.fillStyle = theme.muted;
    context.fillText(
      text,
      Math.min(x, frame.right - context.measureText(text).width / 2),
      frame.bottom + 14,
    );
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {number[]} ticks
 */
function drawValueAxis(context, frame, ticks) {
  context.textAlign = "right";
  for (const tick of ticks) {
    const y = Math.round(yOf(frame, tick));
    context.fillStyle = theme.border;
    context.fillRect(frame.left, y, frame.right - frame.left, 1);
    context.fillStyle = theme.muted;
    context.fillText(formatValue(tick), frame.left - 6, y);
  }
}

/**
 * Writes as much of a text as fits between two x positions.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} left
 * @param {number} right
 * @param {number} y
 */
function writeWithin(context, text, left, right, y) {
  const letters = [...text];
  const fitting = Math.floor(
    (letters.length * (right - left - 8)) / context.measureText(text).width,
  );
  context.textAlign = "left";
  if (fitting >= letters.length) context.fillText(text, left + 4, y);
  else if (fitting >= 5)
    context.fillText(`${letters.slice(0, fitting - 2).join("")}…`, left + 4, y);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Graph} graph
 */
function drawPhases(context, frame, graph) {
  for (const { start, end, color, label } of stretches(graph).filter(({ marked }) => marked)) {
    const [left, right] = [xOf(frame, start), xOf(frame, Math.max(start, end))];
    context.fillStyle = color;
    context.fillRect(left, PHASE_STRIP - 4, right - left, 4);
    context.fillStyle = theme.text;
    writeWithin(context, label, left - 3, right, 8);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Interval[]} intervals
 * @param {string} color
 * @param {string} label
 */
function drawBands(context, frame, intervals, color, label) {
  context.fillStyle = color;
  for (const run of unbrokenRuns(intervals)) {
    const left = Math.max(frame.left, xOf(frame, run[0][0]));
    const right = Math.min(frame.right, xOf(frame, run[run.length - 1][1]));
    context.globalAlpha = 0.16;
    context.fillRect(left, frame.top, right - left, frame.bottom - frame.top);
    context.globalAlpha = 1;
    writeWithin(context, label, left, right, frame.top + 12);
  }
}

/**
 * Returns the frame, for finding what the pointer is on.
 * @param {HTMLCanvasElement} canvas
 * @param {Graph} graph
 * @param {number[]} thresholds
 */
export function drawMainGraph(canvas, graph, thresholds) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const context = prepare(canvas, width, height);
  const range = valueRange([graph]);
  const ticks = axisTicks(range.low, range.high * 1.0001, height / 45);
  context.font = `11px ${theme.sans}`;
  context.textBaseline = "middle";
  const labels = Math.max(44, ...ticks.map((tick) => context.measureText(formatValue(tick)).width));
  const edges = {
    left: labels + 8,
    top: PHASE_STRIP + 8,
    right: width,
    bottom: height - TIME_AXIS,
  };
  const frame = { ...edges, ...range, ...timeRange(graph) };
  drawValueAxis(context, frame, graph.values.length ? ticks : [0]);
  drawTimeAxis(context, frame, graph.start);
  drawPhases(context, frame, graph);
  drawBands(context, frame, graph.pauses ?? [], theme.muted, "paused");
  drawBands(context, frame, graph.gaps ?? [], theme.bad, "samples missing");
  context.lineWidth = 1.6;
  drawValues(context, frame, graph);
  context.fillStyle = theme.bad;
  for (const threshold of thresholds.filter((value) => value >= frame.low && value <= frame.high))
    for (let x = frame.left; x < frame.right; x += 9)
      context.fillRect(x, Math.round(yOf(frame, threshold)), 5, 1);
  return frame;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {{width: number, height: number}} size
 * @param {Graph} graph
 * @param {{low: number, high: number}} range Shared, so that processes can be compared.
 */
export function drawSmallGraph(canvas, { width, height }, graph, range) {
  const context = prepare(canvas, width, height);
  const frame = {
    left: 0,
    top: 2,
    right: width,
    bottom: height - 2,
    ...range,
    ...timeRange(graph),
  };
  context.lineWidth = 1.1;
  drawValues(context, frame, graph);
}
