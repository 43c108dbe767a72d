// SPDX-License-Identifier: MIT
// What the server sends, how it reads, and what the user has chosen to see.
import { fetchJson, pageData } from "web/dom.js";
import { formatCount } from "web/format.js";

/** @typedef {[start: number, end: number, value: number]} Interval */
/** @typedef {[start: number, color: number, label: string]} Phase */
/**
 * A program, with one metric over a window of time. Times are seconds on the server's clock.
 * @typedef {object} Graph
 * @property {number} id
 * @property {string} title
 * @property {string} host
 * @property {"connecting" | "running" | "paused" | "reconnecting" | "ended" | "lost"} state
 * @property {string} remark
 * @property {string} capturing
 * @property {number} version
 * @property {number} start
 * @property {number} last
 * @property {number} from
 * @property {number} to
 * @property {Interval[]} values
 * @property {Phase[]} phases
 * @property {Interval[]} [pauses]
 */
/** @typedef {{name: string, title: string, unit: string, on: boolean, problem: string}} Metric */
/** @typedef {{details: Record<string, any> | null, metrics: Metric[] | null}} Description */
/**
 * @typedef {{id: number, program: number, metric: string, above: boolean, threshold: number,
 *   action: string}} Alarm
 * @typedef {{id: number, program: number, title: string, level: string, text: string,
 *   milliseconds: number}} Note
 * @typedef {{id: number, program: number, title: string, kind: string, stage: string,
 *   path: string, size: number}} Capture
 * @typedef {{programs: Graph[], alarms: Alarm[], notes: Note[], captures: Capture[]}} Overview
 */

/** @type {{replayed: string, recording: string}} */
export const server = pageData();

export const view = {
  program: 0,
  metric: "cpu",
  /** Until the user picks a metric, one that the program measures is shown. */
  metricIsChosen: false,
  style: "line",
  /** How much time the graphs show; 0 is all of it. */
  seconds: server.replayed ? 0 : 30,
  /** @type {number | null} The time at which the graphs stand still. */
  to: null,
  /** @type {Metric[]} Those of the chosen program. */
  metrics: [],
};

const events = new EventTarget();

/** @param {Partial<typeof view>} [choices] */
export function change(choices = {}) {
  Object.assign(view, choices);
  events.dispatchEvent(new Event("change"));
}

/** @param {() => void} listener */
export function onChange(listener) {
  events.addEventListener("change", listener);
}

/** @param {(message: string) => void} listener Gets "" when a request has worked. */
export function onRefusal(listener) {
  events.addEventListener("refusal", (event) =>
    listener(/** @type {CustomEvent} */ (event).detail),
  );
}

/**
 * Asks the server to do something. Gives its answer, or null when it refuses.
 * @param {string} route
 * @param {Record<string, string | number>} query
 */
export async function order(route, query) {
  let answer = null;
  let detail = "";
  try {
    answer = await fetchJson(route, query, { method: "POST" });
  } catch (error) {
    detail = /** @type {Error} */ (error).message;
  }
  events.dispatchEvent(new CustomEvent("refusal", { detail }));
  change();
  return answer;
}

/** @param {string} name */
export function metricNamed(name) {
  const known = view.metrics.find((metric) => metric.name === name);
  return known ?? { name, title: name, unit: "", on: false, problem: "" };
}

/**
 * @param {number} value
 * @param {string} [metric]
 */
export function formatValue(value, metric = view.metric) {
  const number = formatCount(value);
  const { unit } = metricNamed(metric);
  const isJoined = number.includes(" ") || !unit.startsWith("B");
  return isJoined ? number + unit : `${number} ${unit}`;
}

/**
 * @param {number} seconds 75.5 gives "1:15.5".
 * @param {number} [digits] After the point.
 */
export function formatTime(seconds, digits = 1) {
  const rounded = Number(Math.max(seconds, 0).toFixed(digits));
  if (rounded < 60) return `${rounded.toFixed(digits)} s`;
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const minutes = Math.floor(rounded / 60);
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/**
 * @param {Graph} graph
 * @param {number} time
 */
export function phaseAt(graph, time) {
  return graph.phases.findLast(([start]) => start <= time);
}

/**
 * The value at the right edge, or undefined when samples have stopped coming.
 * @param {Graph} graph
 */
export function currentValue(graph) {
  const newest = graph.values.at(-1);
  if (!newest || graph.state === "reconnecting" || graph.state === "lost") return undefined;
  const [start, end, value] = newest;
  return Math.min(graph.to, graph.last) - end <= Math.max(end - start, 0.25) ? value : undefined;
}

/** @param {Graph} graph */
export function isConnected(graph) {
  return graph.state === "running" || graph.state === "paused";
}

/** @type {WeakMap<object, string>} */
const shown = new WeakMap();

/**
 * Whether an element has to be built again. Doing so needlessly would swallow clicks.
 * @param {Element} element
 * @param {unknown} content
 */
export function differs(element, content) {
  const key = JSON.stringify(content);
  if (shown.get(element) === key) return false;
  shown.set(element, key);
  return true;
}

/**
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
