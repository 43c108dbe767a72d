// SPDX-License-Identifier: MIT
// A small graph for each process. A click makes it the main one.
import { el } from "web/dom.js";
import { stateName } from "perfometer/page/controls.js";
import {
  change,
  currentValue,
  formatValue,
  metricNamed,
  phaseAt,
  setText,
  view,
} from "perfometer/page/model.js";
import { drawSmallGraph, valueRange } from "perfometer/page/plot.js";

/** @typedef {import("perfometer/page/model.js").Graph} Graph */

const grid = el("div", { id: "tiles" });
const heading = el("h2");
const scale = el("span", { class: "muted" });
export const tilesCard = el(
  "section",
  { class: "card" },
  el("div", { class: "row" }, heading, scale),
  grid,
);

/** @param {number} program */
function makeTile(program) {
  const parts = {
    name: el("strong", { class: "name" }),
    number: el("strong", { class: "spacer" }),
    value: el("span", { class: "number" }),
    canvas: el("canvas"),
    phase: el("span", { class: "muted phase spacer" }),
    badge: el("span", { class: "badge" }),
  };
  const button = el(
    "button",
    { class: "tile", onclick: () => choose(program) },
    el("span", { class: "line" }, parts.name, parts.number),
    parts.canvas,
    el("span", { class: "line" }, parts.phase, parts.badge, parts.value),
  );
  grid.append(button);
  return { button, ...parts };
}

/** @param {number} program */
function choose(program) {
  change({ program });
  document.getElementById("stage")?.scrollIntoView({ block: "nearest" });
}

/** @type {Map<number, ReturnType<typeof makeTile>>} */
const tiles = new Map();

/** @param {Graph[]} graphs */
export function showTiles(graphs) {
  const range = valueRange(graphs);
  const hasHosts = new Set(graphs.map(({ host }) => host).filter(Boolean)).size > 1;
  const ids = new Set(graphs.map(({ id }) => id));
  tilesCard.hidden = graphs.length < 2;
  setText(heading, `${graphs.length} processes`);
  const hasValues = graphs.some(({ values }) => values.length);
  setText(
    scale,
    hasValues
      ? `${metricNamed(view.metric).title}, all on one scale up to ${formatValue(range.high)}`
      : "",
  );
  for (const [id, { button }] of tiles) if (!ids.has(id) && tiles.delete(id)) button.remove();
  const pairs = graphs.map((graph) => {
    const tile = tiles.get(graph.id) ?? makeTile(graph.id);
    tiles.set(graph.id, tile);
    return { graph, tile };
  });
  // All of the layout is read before any of it is changed.
  const boxes = pairs.map(({ tile }) => tile.canvas.getBoundingClientRect());
  pairs.forEach(({ graph, tile }, i) => {
    const value = graph.state === "ended" && view.to === null ? undefined : currentValue(graph);
    const state = stateName(graph);
    tile.button.ariaPressed = String(graph.id === view.program);
    tile.button.title = graph.host ? `${graph.title} on ${graph.host}` : graph.title;
    // When room is short, the pid or rank tells processes apart and the name does not.
    const [, name, number] = graph.title.match(/^(.*?)((?: rank)? \d+)?$/s) ?? [];
    setText(tile.name, name);
    setText(tile.number, number ?? "");
    setText(tile.value, value === undefined ? "" : formatValue(value));
    setText(
      tile.phase,
      [hasHosts && graph.host, phaseAt(graph, graph.to)?.[2]].filter(Boolean).join(" · "),
    );
    setText(tile.badge, state);
    tile.badge.dataset.state = graph.state;
    tile.badge.hidden = state === "running" || state === "recorded";
    if (boxes[i].width && boxes[i].bottom > -innerHeight && boxes[i].top < 2 * innerHeight)
      drawSmallGraph(tile.canvas, boxes[i], graph, range);
  });
}
