// SPDX-License-Identifier: MIT
// The chosen program's name and state, and the buttons that act on it.
import { el } from "web/dom.js";
import { isConnected, order, server, setText, view } from "perfometer/page/model.js";

/** @typedef {import("perfometer/page/model.js").Graph} Graph */

const captureTime = el("input", { id: "capture-time", value: "2", size: 2, inputmode: "decimal" });
const captureCount = el("input", { id: "capture-count", value: "1M", size: 3 });

export const captureSettings = el(
  "div",
  { class: "row muted" },
  el("label", {}, "Up to ", captureTime, " s"),
  el("label", { title: "A profile has no such limit" }, "or ", captureCount, " instructions"),
);

export function captureLimits() {
  return { seconds: captureTime.value, instructions: captureCount.value };
}

const toAll = el("input", { id: "to-all", type: "checkbox" });
const toAllLabel = el(
  "label",
  { class: "muted", title: "Pause, resume or stop every process in the list" },
  toAll,
  " all processes",
);

function target() {
  return toAll.checked && !toAllLabel.hidden ? 0 : view.program;
}

/**
 * @param {string} id
 * @param {string | (string | Node)[]} name
 * @param {string} title
 * @param {() => unknown} onclick
 */
function button(id, name, title, onclick) {
  return el("button", { id, title, onclick }, name);
}

/** @param {string} words Left out on a narrow screen. */
function wide(words) {
  return el("span", { class: "wide" }, words);
}

/** @param {string} kind */
function capture(kind) {
  return order("capture", { program: view.program, kind, ...captureLimits() });
}

function stop() {
  const whom = target() ? heading.textContent : "all processes";
  if (confirm(`Stop monitoring ${whom}? Programs run on, but only they can start it again.`))
    order("stop", { program: target() });
}

const pause = button("pause", ["Pause", wide(" program")], "Hold the program still", () =>
  order("pause", { program: target() }),
);
const resume = button("resume", ["Resume", wide(" program")], "Let the program run on", () =>
  order("resume", { program: target() }),
);
const profile = button("profile", "Profile", "Take a profile on its host, and open it", () =>
  capture("profile"),
);
const trace = button("trace", "Trace", "Take an instruction trace on its host, and open it", () =>
  capture("trace"),
);
const stopButton = button("stop", "Stop monitoring", "End its agent; the program runs on", stop);
const retry = button("retry", "Try again", "Connect to it again", () =>
  order("retry", { program: view.program }),
);
const remove = button("remove", "Remove", "Take it off the list", () =>
  order("remove", { program: view.program }),
);
const heading = el("h2", { id: "title" });
const host = el("span", { class: "muted" });
const badge = el("span", { id: "state", class: "badge" });
const remark = el("p", { id: "remark", class: "notice" });
resume.className = "primary";

export const programHeader = el(
  "div",
  {},
  el(
    "div",
    { class: "row" },
    heading,
    host,
    badge,
    el("span", { class: "spacer" }),
    el(
      "div",
      { class: "row actions", hidden: server.replayed !== "" },
      pause,
      resume,
      profile,
      trace,
      stopButton,
      toAllLabel,
      retry,
      remove,
    ),
  ),
  remark,
);

/** @param {Graph} graph */
export function stateName(graph) {
  if (server.replayed) return "recorded";
  return graph.capturing ? `taking a ${graph.capturing}` : graph.state;
}

/**
 * @param {Graph} graph
 * @param {Graph[]} all
 */
export function showControls(graph, all) {
  const connected = isConnected(graph);
  const affected = target() ? [graph] : all.map((other) => (other.id === graph.id ? graph : other));
  setText(heading, graph.title);
  setText(host, graph.host && `on ${graph.host}`);
  setText(badge, graph.state === "ended" && !server.replayed ? graph.remark : stateName(graph));
  badge.dataset.state = graph.state;
  remark.hidden = !graph.remark || graph.state === "ended";
  remark.classList.toggle("error", graph.state === "lost");
  setText(remark, graph.state === "paused" ? `An alarm paused it: ${graph.remark}.` : graph.remark);
  pause.hidden = !affected.some(({ state }) => state === "running");
  resume.hidden = !affected.some(({ state }) => state === "paused");
  profile.hidden = trace.hidden = stopButton.hidden = !connected;
  profile.disabled = trace.disabled = graph.capturing !== "";
  toAllLabel.hidden = all.filter(isConnected).length < 2;
  retry.hidden = graph.state !== "lost";
  remove.hidden = connected;
}
