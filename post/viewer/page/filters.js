// SPDX-License-Identifier: GPL-3.0-or-later
// The bar of filters. One that cannot matter for this trace is left out.
import { el, fill } from "web/dom.js";
import { data, formatPlace, measure, threadLabel } from "post/viewer/page/data.js";
import { FILTERS, range } from "post/viewer/page/model.js";
import { choice, choose, listChoice, numberChoice } from "post/viewer/page/state.js";

/** @typedef {import("post/viewer/page/state.js").Choices} Choices */

/**
 * @param {string} name
 * @param {string} everything The label of no choice.
 * @param {[value: string | number, label: string][]} entries
 */
function menu(name, everything, entries, least = 2) {
  const options = [...new Map(entries)];
  const select = el(
    "select",
    { name, "aria-label": name, hidden: options.length < least },
    el("option", { value: "" }, everything),
    options.map(([value, label]) => el("option", { value }, label)),
  );
  select.addEventListener("change", () => choose({ [name]: select.value }));
  return select;
}

/** @returns {[string, string][]} */
function states() {
  const waits = new Set(
    data.tracks.map(({ state }) => state).filter((state) => state !== "running"),
  );
  if (!waits.size) return [];
  return [
    ["running", "On a CPU"],
    ["waiting", "Waiting"],
    ...[...waits].map((state) => /** @type {[string, string]} */ ([state, `Waiting: ${state}`])),
  ];
}

/**
 * @param {string} label
 * @param {Choices} removal
 */
function chip(label, removal) {
  return el(
    "button",
    { class: "chip", title: "Remove this filter", onclick: () => choose(removal) },
    el("span", {}, label),
    " ×",
  );
}

export function clearFilters() {
  const names = [...FILTERS, "search", "zoom", "left", "right"];
  choose(Object.fromEntries(names.map((name) => [name, undefined])));
}

export class FilterBar {
  /** @param {HTMLElement} legend */
  constructor(legend) {
    const cpus = data.tracks
      .map(({ cpu }) => cpu)
      .filter((cpu) => cpu >= 0)
      .sort((a, b) => a - b);
    this.menus = [
      menu(
        "process",
        "All processes",
        data.threads.map(({ pid, process }) => [pid, `${process} ${pid}`]),
      ),
      menu(
        "thread",
        "All threads",
        data.threads.map(({ tid }, i) => [tid, threadLabel(i)]),
      ),
      menu("state", "Running and waiting", states()),
      menu(
        "cpu",
        "All CPUs",
        cpus.map((cpu) => [cpu, `CPU ${cpu}`]),
      ),
      menu(
        "hide",
        "All weights",
        [0.1, 1, 5].map((share) => [share, `Hide below ${share}%`]),
      ),
      menu(
        "weigh",
        "By instructions",
        (data.models?.measures ?? []).filter(Boolean).map((name) => [name, `By ${name}`]),
        1,
      ),
      menu(
        "inlined",
        "Inlined calls shown",
        data.functions.some((func) => func?.inlined) ? [["fold", "Inlined calls folded"]] : [],
        1,
      ),
    ];
    this.chips = el("span", { class: "buttons" });
    this.root = el(
      "div",
      { class: "bar", id: "filters" },
      this.menus,
      this.chips,
      el("span", { class: "spacer" }),
      legend,
    );
  }

  update() {
    const { from, to, whole } = range();
    const focus = data.functions[numberChoice("focus") ?? -1];
    const module = data.modules[numberChoice("module") ?? -1];
    const charged = listChoice("charge").filter((id) => data.modules[id]);
    for (const select of this.menus) select.value = choice(select.name);
    fill(
      this.chips,
      whole
        ? el("span", { class: "muted" }, "Drag in the timeline to choose a range")
        : chip(`${formatPlace(from)} to ${formatPlace(to)}`, {
            from: "",
            to: "",
            left: "",
            right: "",
          }),
      measure() >= 0 &&
        el("span", { class: "muted" }, "Modelled. By stack, range or thread they are estimates."),
      focus && chip(`Focus: ${focus.name}`, { focus: "", zoom: "" }),
      module && chip(`Focus: ${module.name}`, { module: "", zoom: "" }),
      charged.map((id) =>
        chip(`Charged to callers: ${data.modules[id].name}`, {
          charge: charged.filter((other) => other !== id).join("."),
        }),
      ),
    );
  }
}
