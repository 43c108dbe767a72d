// SPDX-License-Identifier: MIT
// The main graph, with what chooses its metric, style and stretch of time.
import { el, fill, hideTooltip, showTooltip } from "web/dom.js";
import {
  STYLE_NAMES,
  WINDOWS,
  change,
  currentValue,
  differs,
  formatSum,
  formatTime,
  formatValue,
  metricNamed,
  order,
  phaseAt,
  server,
  setText,
  view,
} from "perfometer/page/model.js";
import { drawMainGraph, unbrokenRuns, visibleColor } from "perfometer/page/plot.js";

/** @typedef {import("perfometer/page/model.js").Graph} Graph */

const WINDOW_NAMES = ["10 s", "30 s", "2 min", "10 min", "1 hour", "Whole run"];

/** @type {Graph | null} */
let graph = null;
/** @type {import("perfometer/page/plot.js").Frame | null} */
let frame = null;
/** @type {{since: number, from: number} | null} While a recording plays. */
let playing = null;

const metricChoice = el("select", { id: "metric", "aria-label": "Metric", onchange: chooseMetric });
const styleButtons = STYLE_NAMES.map((style) =>
  el(
    "button",
    { value: style, onclick: () => change({ style }) },
    style[0].toUpperCase() + style.slice(1),
  ),
);
const windowChoice = el(
  "select",
  {
    id: "window",
    "aria-label": "Time shown",
    onchange: () => change({ seconds: Number(windowChoice.value) }),
  },
  WINDOWS.map((value, i) => el("option", { value }, WINDOW_NAMES[i])),
);
const holdButton = el("button", { id: "hold", onclick: server.replayed ? togglePlay : toggleHold });
const reading = el("output", { id: "reading", "aria-live": "off" });
const canvas = el("canvas", {
  id: "graph",
  role: "img",
  onpointermove: explain,
  onpointerdown: explain,
  onpointerleave: hideTooltip,
});
const excuse = el("p", { id: "excuse" });
const scrubber = el("input", {
  id: "scrubber",
  type: "range",
  min: 0,
  max: 1,
  step: "any",
  "aria-label": "Moment shown",
  oninput: scrub,
});
const moment = el("span", { class: "muted number" });
const transport = el("div", { class: "transport" }, scrubber, moment);
const gaps = el("p", { id: "gaps", class: "notice error", hidden: true });
const legend = el("ul", { id: "phases", "aria-label": "Phases" });

export const stage = el(
  "div",
  {},
  el(
    "div",
    { class: "row" },
    metricChoice,
    reading,
    el("span", { class: "spacer" }),
    el(
      "div",
      { class: "row" },
      el("span", { id: "styles", class: "joined" }, styleButtons),
      windowChoice,
      holdButton,
    ),
  ),
  el("div", { class: "plot" }, canvas, excuse),
  transport,
  gaps,
  legend,
);

function chooseMetric() {
  change({ metric: metricChoice.value, metricIsChosen: true });
  if (!server.replayed && !metricNamed(view.metric).problem)
    order("select", { metric: view.metric });
}

function toggleHold() {
  change({ to: view.to === null && graph ? graph.to : null });
}

function togglePlay() {
  if (!graph) return;
  const from = view.to === null || view.to >= graph.last ? graph.start : view.to;
  playing = playing ? null : { since: performance.now(), from };
  const seconds = view.seconds || (graph.last - graph.start > 10 ? 30 : 10);
  change(playing ? { to: from, seconds } : {});
}

function scrub() {
  playing = null;
  if (graph) change({ to: graph.start + scrubber.valueAsNumber * (graph.last - graph.start) });
}

/** Moves a playing recording on to the present. */
export function advancePlayback() {
  if (!playing || !graph) return;
  view.to = Math.min(playing.from + (performance.now() - playing.since) / 1000, graph.last);
  if (view.to === graph.last) playing = null;
}

/** @param {PointerEvent} event */
function explain(event) {
  if (!graph || !frame) return;
  const share = (event.offsetX - frame.left) / (frame.right - frame.left);
  const time = frame.from + share * (frame.to - frame.from);
  const found = graph.values.find(([start, end]) => start <= time && time <= end);
  if (!found || share < 0) return hideTooltip();
  const [start, end] = [found[0] - graph.start, found[1] - graph.start];
  showTooltip(event, [
    formatValue(found[2]),
    phaseAt(graph, time)?.[2],
    `${formatTime(start, 2)} to ${formatTime(end, 2)}`,
  ]);
}

function showChoices() {
  const metrics = view.metrics.some(({ name }) => name === view.metric)
    ? view.metrics
    : [metricNamed(view.metric), ...view.metrics];
  const groups = {
    Measured: metrics.filter(({ on }) => on),
    "Start measuring": metrics.filter(({ on, problem }) => !on && !problem),
    Unavailable: metrics.filter(({ problem }) => problem),
  };
  if (differs(metricChoice, groups))
    fill(
      metricChoice,
      Object.entries(groups)
        .filter(([, members]) => members.length)
        .map(([label, members]) =>
          el(
            "optgroup",
            { label },
            members.map(({ name, title }) => el("option", { value: name }, title)),
          ),
        ),
    );
  // Setting a value moves the highlight of a list that is open.
  if (metricChoice.value !== view.metric) metricChoice.value = view.metric;
  if (Number(windowChoice.value) !== view.seconds) windowChoice.value = String(view.seconds);
  for (const button of styleButtons) button.ariaPressed = String(button.value === view.style);
  if (server.replayed) setText(holdButton, playing ? "Pause" : "Play");
  else setText(holdButton, view.to === null ? "Hold graph" : "Follow live");
  holdButton.ariaPressed = String(server.replayed ? playing !== null : view.to !== null);
}

/** @param {import("perfometer/page/model.js").PhaseTotal} total */
function describePhase([, , seconds, measured, sum]) {
  const inAll = formatSum(sum);
  const figures = [`mean ${formatValue(sum / measured)}`, inAll && `${inAll} in all`];
  return [formatTime(seconds), ...(measured ? figures : [])].filter(Boolean).join(", ");
}

/** @param {Graph} shown */
function showGaps({ gaps: intervals = [], start }) {
  const ranges = unbrokenRuns(intervals).map(
    (run) =>
      `from ${formatTime(run[0][0] - start)} to ${formatTime(run[run.length - 1][1] - start)}`,
  );
  gaps.hidden = !ranges.length;
  setText(gaps, `Samples are missing ${ranges.join(", ")}.`);
}

/** @param {Graph} shown */
function showLegend({ totals = [], more_phases: more = 0 }) {
  const listed = totals.toSorted((a, b) => a[1].localeCompare(b[1], "en", { numeric: true }));
  const keys = listed.map(([color, label]) => [visibleColor(color), label]);
  if (differs(legend, [keys, more]))
    fill(
      legend,
      keys.map(([color, label]) =>
        el(
          "li",
          {},
          el("i", { class: "swatch", style: `background: ${color}` }),
          el("span", { class: "label" }, label || "(no label)"),
          el("span", { class: "muted figures" }),
        ),
      ),
      more > 0 && el("li", { class: "muted" }, `and ${more} shorter phases`),
    );
  legend
    .querySelectorAll(".figures")
    .forEach((figures, i) => setText(figures, describePhase(listed[i])));
}

/** @param {Graph} shown */
function whyEmpty(shown) {
  const { title, on, problem } = metricNamed(view.metric);
  if (shown.values.length) return "";
  if (problem) return `${title}: unavailable, because ${problem}.`;
  if (shown.state === "connecting") return "Connecting…";
  if (shown.state === "running" && view.to === null)
    return on ? "Waiting for the first sample…" : `${title}: not measured in this program.`;
  return "No samples in this stretch of time.";
}

/**
 * @param {Graph} shown
 * @param {import("perfometer/page/model.js").Alarm[]} alarms
 */
export function showStage(shown, alarms) {
  const applying = alarms.filter(
    ({ metric, program }) => metric === view.metric && [0, shown.id].includes(program),
  );
  const hasEnded = shown.state === "ended" && view.to === null;
  const value = hasEnded ? undefined : currentValue(shown);
  graph = shown;
  showChoices();
  frame = drawMainGraph(
    canvas,
    shown,
    applying.map(({ threshold }) => threshold),
  );
  canvas.ariaLabel = `${metricNamed(view.metric).title} of ${shown.title} over time`;
  setText(reading, value === undefined ? "" : formatValue(value));
  setText(excuse, whyEmpty(shown));
  transport.hidden = view.to === null && shown.state !== "ended" && !server.replayed;
  scrubber.valueAsNumber = (shown.to - shown.start) / (shown.last - shown.start || 1);
  setText(
    moment,
    `${formatTime(shown.to - shown.start)} of ${formatTime(shown.last - shown.start)}`,
  );
  showGaps(shown);
  showLegend(shown);
}

/** About how many values the graph has room for. */
export function stagePoints() {
  return Math.min(2000, Math.max(100, Math.round(canvas.clientWidth / 2)));
}
