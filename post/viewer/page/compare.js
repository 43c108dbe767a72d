// SPDX-License-Identifier: GPL-3.0-or-later
// The page of post -diff -flamegraph: where the weight grew and shrank from A to B.
import { el } from "web/dom.js";
import { formatPercent } from "web/format.js";
import { fillColor, functionColor, legend } from "post/viewer/page/colors.js";
import { data, describeWeight, formatWeight, moduleName } from "post/viewer/page/data.js";
import { FlameView } from "post/viewer/page/flame.js";
import { startPage } from "post/viewer/page/frame.js";
import { sortHeading } from "post/viewer/page/functions.js";
import { buildProfile, searchTest } from "post/viewer/page/model.js";
import { RowList, functionCell, numberCell, row } from "post/viewer/page/rows.js";
import { choice, choose } from "post/viewer/page/state.js";

const GROWN_HUE = 22;
const STRONGEST = 1.8;
const SHRUNK_HUE = 252;

/** @typedef {import("post/viewer/page/model.js").CallNode} CallNode */

const profiles = [buildProfile([true, false]), buildProfile([false, true])];
/** @type {Map<CallNode, (CallNode | undefined)[]>} A node of either tree, and its path in both. */
const pairs = new Map();

/** @type {(CallNode | undefined)[][]} It grows while it is read. */
const found = [profiles.map(({ root }) => root)];
for (const [a, b] of found) {
  const others = new Map(b?.children.map((child) => [child.func, child]));
  for (const node of [a, b]) if (node) pairs.set(node, [a, b]);
  for (const child of a?.children ?? []) {
    found.push([child, others.get(child.func)]);
    others.delete(child.func);
  }
  for (const child of others.values()) found.push([undefined, child]);
}

/**
 * @param {CallNode} node
 * @param {"self" | "total"} kind
 */
function weightsOf(node, kind) {
  return (pairs.get(node) ?? []).map((side) => side?.[kind] ?? 0);
}

/** @param {number[]} weights */
function formatChange([before, after]) {
  if (before === after) return "same";
  if (!before || !after) return before ? "gone" : "new";
  return (after > before ? "+" : "−") + formatPercent(Math.abs(after - before), before);
}

/** @type {import("post/viewer/page/flame.js").FlameStyle} */
const DIFFERENTIAL = {
  profile: () => profiles[choice("widths") === "A" ? 0 : 1],
  color(node, matches) {
    if (matches?.(node.func)) return functionColor(node.func, matches);
    const [before, after] = weightsOf(node, "total");
    const strength = Math.sqrt(Math.abs(after - before) / Math.max(before, after));
    return fillColor(after > before ? GROWN_HUE : SHRUNK_HUE, STRONGEST * strength);
  },
  describe: (node) =>
    /** @type {const} */ (["total", "self"]).map((kind) => {
      const weights = weightsOf(node, kind);
      return (
        `${kind === "total" ? "Total" : "Self"} ${formatWeight(weights[0])} → ` +
        `${describeWeight(weights[1])} (${formatChange(weights)})`
      );
    }),
  controls: () => [
    el(
      "span",
      { class: "buttons" },
      ["A", "B"].map((side) =>
        el(
          "button",
          {
            "aria-pressed": String((choice("widths") || "B") === side),
            onclick: () => choose({ widths: side }),
          },
          `Widths of ${side}`,
        ),
      ),
    ),
    legend([
      [fillColor(GROWN_HUE, STRONGEST), "more in B"],
      [fillColor(0, 0), "same"],
      [fillColor(SHRUNK_HUE, STRONGEST), "less in B"],
    ]),
  ],
};

class ChangesView {
  constructor() {
    this.all = [...new Set(profiles.flatMap(({ functions }) => [...functions.keys()]))].map(
      (func) => ({
        func,
        self: profiles.map(({ functions }) => functions.get(func)?.self ?? 0),
        total: profiles.map(({ functions }) => functions.get(func)?.total ?? 0),
      }),
    );
    this.lines = this.all;
    this.list = new RowList("changes", { render: (index) => this.render(index) });
    this.root = el("div", { class: "view", id: "functions" }, this.list.root);
  }

  /** @param {number} index */
  render(index) {
    const { func, self, total } = this.lines[index];
    const cells = [self, total].flatMap(([before, after]) => {
      const style = `number ${after > before ? "bad" : after < before ? "good" : "muted"}`;
      return [
        numberCell(formatWeight(before)),
        numberCell(formatWeight(after)),
        el("span", { class: style }, formatChange([before, after])),
      ];
    });
    return row("", ...cells, functionCell(func), el("span", { class: "muted" }, moduleName(func)));
  }

  update() {
    const matches = searchTest();
    const order = choice("sort") === "total" ? "total" : "self";
    const size = (/** @type {number[]} */ [before, after]) => Math.abs(after - before);
    this.lines = this.all
      .filter(({ func }) => matches?.(func) ?? true)
      .sort((a, b) => size(b[order]) - size(a[order]) || b[order][1] - a[order][1]);
    this.list.show(
      row(
        "",
        ...["Self", "Total"].flatMap((label) => [
          numberCell(`${label} in A`),
          numberCell(`${label} in B`),
          sortHeading(label, order, true),
        ]),
        "Function",
        "Module",
      ),
      this.lines.length,
    );
  }
}

const totals = profiles.map(({ root }) => root.total);
startPage({
  title: `A: ${data.file}   B: ${data.otherFile}`,
  subtitle: `${formatWeight(totals[0])} → ${describeWeight(totals[1])} (${formatChange(totals)})`,
  tabs: [
    { id: "flame", label: "Differential flame graph", make: () => new FlameView(DIFFERENTIAL) },
    { id: "functions", label: "Functions", make: () => new ChangesView() },
  ],
  parts: [],
  shortcuts: [
    {
      key: "Escape",
      help: "Clear the search and zoom",
      run: () => choose({ search: "", zoom: "" }),
    },
  ],
});
