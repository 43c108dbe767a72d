// SPDX-License-Identifier: GPL-3.0-or-later
// The table of functions, beside the callers and callees of one.
import { el, fill } from "web/dom.js";
import { formatInteger } from "web/format.js";
import { data, formatWeight, moduleName } from "post/viewer/page/data.js";
import { callLengths } from "post/viewer/page/lengths.js";
import {
  FILTERS,
  chosenFunction,
  neighbours,
  profile,
  searchTest,
} from "post/viewer/page/model.js";
import { RowList, functionCell, numberCell, row, shareCell } from "post/viewer/page/rows.js";
import { adjust, choice, choose, linkTo, listChoice } from "post/viewer/page/state.js";

const MOST_NEIGHBOURS = 200;
const KEEP_CALLS = ["hide", "weigh", "inlined"];

/** @typedef {import("post/viewer/page/model.js").FunctionTotals} Totals */
/** @typedef {import("post/viewer/page/state.js").Choices} Choices */

/** @type {Record<string, (a: Totals, b: Totals) => number>} */
const ORDERS = {
  self: (a, b) => b.self - a.self || b.total - a.total,
  total: (a, b) => b.total - a.total,
  calls: (a, b) => (data.functions[b.func].calls ?? 0) - (data.functions[a.func].calls ?? 0),
  function: (a, b) => data.functions[a.func].name.localeCompare(data.functions[b.func].name),
  module: (a, b) => moduleName(a.func).localeCompare(moduleName(b.func)) || b.self - a.self,
};

/**
 * A column's heading that sorts by it.
 * @param {string} label
 * @param {string} order The one in force.
 * @param {boolean} isNumber
 */
export function sortHeading(label, order, isNumber) {
  const sort = label.toLowerCase();
  return el(
    "a",
    { class: isNumber && "number", href: linkTo({ sort }) },
    label,
    sort === order && " ▾",
  );
}

/**
 * @param {number} func
 * @param {"callers" | "callees"} side
 */
function neighbourTable(func, side) {
  const all = neighbours(func, side);
  const total = profile().functions.get(func)?.total ?? 0;
  const lines = all
    .slice(0, MOST_NEIGHBOURS)
    .map(([other, weight]) =>
      row(
        "",
        shareCell(weight, total),
        numberCell(formatWeight(weight)),
        el("a", { href: linkTo({ function: other }) }, functionCell(other)),
      ),
    );
  return el(
    "section",
    { id: side, class: "neighbours" },
    el("h2", {}, side === "callers" ? "Callers" : "Callees"),
    lines,
    !all.length && el("div", { class: "muted" }, "None"),
    all.length > lines.length && el("div", { class: "muted" }, `${all.length - lines.length} more`),
  );
}

/** @param {number} func Buttons that filter by a function or its module. */
export function filterButtons(func) {
  const { module } = data.functions[func];
  const charge = [...new Set([...listChoice("charge"), module])].join(".");
  /** @type {(label: string, title: string, choices: Choices) => HTMLElement} */
  const button = (label, title, choices) =>
    el("button", { title, onclick: () => choose({ zoom: "", ...choices }) }, label);
  return [
    button("Focus", "Keep only what runs under this function (f)", { focus: func, module: "" }),
    button("Focus module", `Keep only what runs under ${moduleName(func)}`, { module, focus: "" }),
    button("Charge module", `Count ${moduleName(func)} as part of its callers`, { charge }),
  ];
}

export class FunctionsView {
  constructor() {
    /** @type {Totals[]} */
    this.lines = [];
    this.showsCalls = false;
    this.list = new RowList("functions", {
      render: (index) => this.render(this.lines[index]),
      onSelect: (index) => adjust({ function: this.lines[index].func }),
      onOpen: (index) => choose({ view: "code", function: this.lines[index].func }),
    });
    this.side = el("aside");
    this.root = el("div", { class: "view split", id: "functions" }, this.list.root, this.side);
  }

  /** @param {Totals} totals */
  render({ func, self, total }) {
    const whole = profile().root.total;
    const { calls } = data.functions[func];
    return row(
      "",
      shareCell(self, whole),
      numberCell(self > 0 && formatWeight(self)),
      shareCell(total, whole),
      numberCell(formatWeight(total)),
      numberCell(this.showsCalls && calls !== undefined && formatInteger(calls)),
      functionCell(func),
      el("span", { class: "muted" }, moduleName(func)),
    );
  }

  update() {
    const { functions, least } = profile();
    const matches = searchTest();
    const order = Object.hasOwn(ORDERS, choice("sort")) ? choice("sort") : "self";
    const func = chosenFunction();
    // Calls are counted for the whole trace only.
    this.showsCalls =
      data.traced && FILTERS.every((name) => KEEP_CALLS.includes(name) || !choice(name));
    this.list.root.style.setProperty("--calls", this.showsCalls ? "96px" : "0px");
    this.lines = [...functions.values()]
      .filter((totals) => totals.total >= least && (matches?.(totals.func) ?? true))
      .sort(ORDERS[order]);
    this.list.selected = this.lines.findIndex((totals) => totals.func === func);
    this.list.show(
      row(
        "",
        sortHeading("Self", order, true),
        "",
        sortHeading("Total", order, true),
        "",
        this.showsCalls && sortHeading("Calls", order, true),
        sortHeading("Function", order, false),
        sortHeading("Module", order, false),
      ),
      this.lines.length,
    );
    this.list.reveal(this.list.selected, true);
    if (func === undefined) {
      fill(this.side, el("p", { class: "muted" }, "Nothing passes the filters."));
      return;
    }
    const { name, signature, module } = data.functions[func];
    fill(
      this.side,
      el("h2", { class: "mono" }, signature ?? name),
      el("div", { class: "muted" }, data.modules[module].path),
      module > 0 &&
        el(
          "div",
          { class: "buttons" },
          el("button", { onclick: () => choose({ view: "code", function: func }) }, "Code"),
          filterButtons(func),
        ),
      callLengths(func),
      neighbourTable(func, "callers"),
      neighbourTable(func, "callees"),
    );
  }
}
