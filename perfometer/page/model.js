// SPDX-License-Identifier: MIT
// What the server sends, how it reads, and what the user has chosen to see.
import { fetchJson, pageData } from "web/dom.js";
import { formatCount } from "web/format.js";

/** @typedef {[start: number, end: number, value: number]} Interval */
/** @typedef {[start: number, color: number, label: string]} Phase */
/**
 * `sum` is of the metric times seconds, over the `measured` part of the phase's time.
 * @typedef {[color: number, label: string, seconds: number, measured: number, sum: number]}
 *   PhaseTotal
 */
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
 * @property {Interval[]} [pauses] This and the rest come only with the main graph.
 * @property {Interval[]} [gaps]
 * @property {PhaseTotal[]} [totals]
 * @property {number} [more_phases] How many are too short for `totals`.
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

const WHOLE_RUN = 0;
export const WINDOWS = [10, 30, 120, 600, 3600, WHOLE_RUN];
export const STYLE_NAMES = ["line", "bar", "scatter"];

/** The choices are kept in the address, so that a reload or a bookmark shows the same. */
const saved = new URLSearchParams(location.hash.slice(1));

export const view = {
  program: Number(saved.get("program")),
  metric: saved.get("metric") || "cpu",
  /** Until the user picks a metric, one that the program measures is shown. */
  metricIsChosen: saved.has("metric"),
  style: STYLE_NAMES.find((name) => name === saved.get("style")) ?? "line",
  /** How much time the graphs show. */
  seconds:
    WINDOWS.find((seconds) => String(seconds) === saved.get("seconds")) ??
    (server.replayed ? WHOLE_RUN : 30),
  /** @type {number | null} The time at which the graphs stand still. */
  to: Number(saved.get("to")) || null,
  /** @type {Metric[]} Those of the chosen program. */
  metrics: [],
};

const SAVE_AFTER_DRAG_MS = 100;
const events = new EventTarget();
let saving = 0;

function saveChoices() {
  const { program, metric, metricIsChosen, style, seconds, to } = view;
  const choices = { program, ...(metricIsChosen && { metric }), style, seconds, ...(to && { to }) };
  const pairs = Object.entries(choices).map(([name, value]) => [name, String(value)]);
  const hash = `#${new URLSearchParams(pairs)}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

/** @param {Partial<typeof view>} [choices] */
export function change(choices = {}) {
  Object.assign(view, choices);
  // A browser allows only so many changes of the address, and dragging the slider makes more.
  clearTimeout(saving);
  if (choices.to) saving = setTimeout(saveChoices, SAVE_AFTER_DRAG_MS);
  else saveChoices();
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
 * What a rate adds up to; "" for a metric that is no rate.
 * @param {number} sum
 */
export function formatSum(sum) {
  const { unit } = metricNamed(view.metric);
  const number = formatCount(sum);
  if (unit !== "B/s") return unit === "/s" ? number : "";
  return number.includes(" ") ? `${number}B` : `${number} B`;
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
