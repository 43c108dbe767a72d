// SPDX-License-Identifier: MIT
// Lays out the page, and keeps asking the server for what it shows.
import { el, fetchJson } from "web/dom.js";
import { onThemeChange, themeButton } from "web/theme.js";
import { programHeader, showControls } from "perfometer/page/controls.js";
import {
  change,
  onChange,
  onRefusal,
  order,
  server,
  setText,
  view,
} from "perfometer/page/model.js";
import { panels, showDescription, showPanels } from "perfometer/page/panels.js";
import { advancePlayback, showStage, stage, stagePoints } from "perfometer/page/stage.js";
import { showTiles, tilesCard } from "perfometer/page/tiles.js";

const GRAPH_MS = 80;
const OVERVIEW_MS = 250;
const OVERVIEW_MS_PER_PROGRAM = 3;
const UNSEEN_MS = 1000;

/** @type {import("perfometer/page/model.js").Overview} */
let overview = { programs: [], alarms: [], notes: [], captures: [] };
let described = "";

const address = el("input", {
  id: "address",
  size: 15,
  required: true,
  placeholder: "host:port",
  "aria-label": "Address of a program",
  autocapitalize: "none",
});
const refusal = el("p", {
  id: "refusal",
  class: "notice error",
  role: "alert",
  hidden: true,
  onclick: () => (refusal.hidden = true),
});
const offline = el(
  "p",
  { id: "offline", class: "notice error", role: "alert", hidden: true },
  "perf_server does not answer, so this page is out of date. " +
    "If it has ended, no program is left paused.",
);
const welcome = el(
  "section",
  { id: "welcome", class: "card", hidden: true },
  el("h2", {}, "No program is being watched"),
  el("p", {}, "Start one that calls ", el("code", {}, "perfometer()"), ", or any command with"),
  el("p", {}, el("code", {}, "swtrace monitor -- ./program")),
  el("p", {}, "It announces a port. Enter that port above, or host:port for another machine."),
);
const workspace = el(
  "main",
  { hidden: true },
  el(
    "div",
    { class: "graphs" },
    el("section", { id: "stage", class: "card" }, programHeader, stage),
    tilesCard,
  ),
  panels,
);

/** @param {SubmitEvent} event */
async function addProgram(event) {
  event.preventDefault();
  const program = await order("add", { address: address.value });
  if (program === null) return;
  address.value = "";
  change({ program });
}

function shownWindow() {
  advancePlayback();
  return { metric: view.metric, seconds: view.seconds, ...(view.to !== null && { to: view.to }) };
}

/** @param {import("perfometer/page/model.js").Graph} graph */
async function describe({ id, version }) {
  if (described === `${id} ${version}`) return;
  const description = await fetchJson("details", { program: id });
  described = `${id} ${version}`;
  view.metrics = description.metrics ?? view.metrics;
  showDescription(description);
  const measured = view.metrics.filter(({ on }) => on);
  if (!view.metricIsChosen && measured.length && !measured.some(({ name }) => name === view.metric))
    change({ metric: measured[0].name });
}

/** @param {() => boolean} isStale */
async function refreshGraph(isStale) {
  if (!overview.programs.some(({ id }) => id === view.program)) return;
  const graph = await fetchJson("graph", {
    program: view.program,
    points: stagePoints(),
    ...shownWindow(),
  });
  if (!graph) return;
  await describe(graph);
  if (isStale()) return;
  showControls(graph, overview.programs);
  showStage(graph, overview.alarms);
}

/** @param {() => boolean} isStale */
async function refreshOverview(isStale) {
  const answer = await fetchJson("overview", shownWindow());
  if (isStale()) return;
  overview = answer;
  const { programs } = overview;
  const paused = programs.filter(({ state }) => state === "paused").length;
  if (!programs.some(({ id }) => id === view.program)) view.program = programs[0]?.id ?? 0;
  document.title = paused ? `(${paused} paused) Perfometer` : "Perfometer";
  welcome.hidden = programs.length > 0;
  workspace.hidden = !programs.length;
  showTiles(programs);
  showPanels(overview);
}

/**
 * Calls `refresh` again and again, and at once when the user changes something.
 * @param {(isStale: () => boolean) => Promise<void>} refresh
 * @param {() => number} milliseconds
 */
async function repeat(refresh, milliseconds) {
  let stale = false;
  let wake = () => {};
  onChange(() => {
    stale = true;
    wake();
  });
  for (;;) {
    stale = false;
    try {
      await refresh(() => stale);
      offline.hidden = true;
    } catch (error) {
      offline.hidden = false;
      console.warn(error);
    }
    if (stale) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(resolve, document.hidden || !offline.hidden ? UNSEEN_MS : milliseconds());
    });
  }
}

const source = server.replayed
  ? `Replaying ${server.replayed}`
  : server.recording && `Recording to ${server.recording}`;
document.body.append(
  el(
    "header",
    { class: "bar" },
    el("h1", {}, "Perfometer"),
    el("span", { class: "muted source spacer" }, source),
    el(
      "form",
      { class: "row", hidden: server.replayed !== "", onsubmit: addProgram },
      address,
      el("button", { id: "add" }, "Watch"),
    ),
    themeButton(),
  ),
  el("div", { class: "banners" }, offline, refusal),
  welcome,
  workspace,
);
onRefusal((message) => {
  setText(refusal, message);
  refusal.hidden = !message;
});
onThemeChange(() => change());
document.addEventListener("visibilitychange", () => change());
repeat(refreshOverview, () => OVERVIEW_MS + OVERVIEW_MS_PER_PROGRAM * overview.programs.length);
repeat(refreshGraph, () => GRAPH_MS);
