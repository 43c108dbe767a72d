// SPDX-License-Identifier: GPL-3.0-or-later
// The flame graph, with callers above their callees. A click zooms into a frame.
import { el, fill, isTyping } from "web/dom.js";
import { formatPercent } from "web/format.js";
import { themeValue } from "web/theme.js";
import { functionColor, moduleLegend } from "post/viewer/page/colors.js";
import { data, describeWeight, moduleName } from "post/viewer/page/data.js";
import { matchedWeight, matchesBelow, profile, searchTest } from "post/viewer/page/model.js";
import { adjust, choose, listChoice } from "post/viewer/page/state.js";
import { ROW_HEIGHT, Surface } from "post/viewer/page/surface.js";

const NARROWEST = 0.5;

/**
 * @typedef {import("post/viewer/page/model.js").CallNode} CallNode
 * @typedef {object} FlameStyle
 * @property {() => import("post/viewer/page/model.js").Profile} profile
 * @property {(node: CallNode, matches?: (func: number) => boolean) => string} color
 * @property {(node: CallNode) => string[]} describe
 * @property {() => import("web/dom.js").Child[]} controls
 */

/** @param {CallNode} node The functions from the root down to it. */
function pathOf(node) {
  const path = [];
  for (let at = node; at.parent; at = at.parent) path.push(at.func);
  return path.reverse();
}

/** @type {FlameStyle} */
const PLAIN = {
  profile,
  color: (node, matches) => functionColor(node.func, matches),
  describe: ({ total, self }) => [
    `Total ${formatPercent(total, profile().root.total)}, ${describeWeight(total)}`,
    `Self ${formatPercent(self, profile().root.total)}, ${describeWeight(self)}`,
  ],
  controls: () => [moduleLegend()],
};

export class FlameView {
  constructor(style = PLAIN) {
    this.style = style;
    /** @type {{node: CallNode, left: number, right: number}[][]} For each depth. */
    this.boxes = [];
    /** @type {number[]} The path of the frame that keys move. */
    this.selection = [];
    this.surface = new Surface(
      "Flame graph",
      () => this.draw(),
      (x, y) => {
        const node = this.nodeAt(x, y);
        return node && this.describe(node);
      },
    );
    this.bar = el("div", { class: "bar" });
    this.status = el("div", { class: "status", "aria-live": "polite" });
    this.root = el("div", { class: "view", id: "flame" }, this.bar, this.surface.root, this.status);
    this.surface.canvas.addEventListener("click", (event) => {
      const node = this.nodeAt(...this.surface.locate(event));
      if (node) this.zoomTo(node);
    });
    this.surface.root.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {CallNode} node */
  describe(node) {
    const { name, signature, inlined } = data.functions[node.func];
    const place = `${inlined ? "Inlined, in " : ""}${moduleName(node.func)}`;
    return [signature ?? name, place, ...this.style.describe(node)].filter(Boolean);
  }

  /** @param {CallNode} node */
  zoomTo(node) {
    this.selection = pathOf(node);
    choose({ zoom: this.selection.join("."), function: node.func || undefined });
  }

  onSearch() {
    const matches = searchTest();
    const all = matches ? [...matchesBelow(this.style.profile().root, matches)] : [];
    if (all.length) this.zoomTo(all.reduce((a, b) => (b.total > a.total ? b : a)));
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  nodeAt(x, y) {
    return this.boxes[Math.floor(y / ROW_HEIGHT)]?.find((box) => x >= box.left && x < box.right)
      ?.node;
  }

  /** @param {number[]} path Gives the deepest node on it that the filters leave. */
  follow(path) {
    let node = this.style.profile().root;
    for (const func of path) {
      const child = node.children.find((candidate) => candidate.func === func);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (isTyping(event)) return;
    const node = this.follow(this.selection);
    const depth = pathOf(node).length;
    const beside = this.boxes[depth]?.map((box) => box.node) ?? [];
    /** @type {Record<string, CallNode | undefined>} */
    const moves = {
      ArrowUp: node.parent,
      ArrowDown: this.boxes[depth + 1]?.find((box) => box.node.parent === node)?.node,
      ArrowLeft: beside[beside.indexOf(node) - 1],
      ArrowRight: beside[beside.indexOf(node) + 1],
    };
    if (event.key === "Enter") this.zoomTo(node);
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = moves[event.key] ?? node;
    this.selection = pathOf(next);
    this.surface.revealRow(this.selection.length * ROW_HEIGHT);
    adjust({ function: next.func || undefined });
  }

  layOut() {
    const zoom = this.follow(listChoice("zoom"));
    const { least } = this.style.profile();
    const width = this.surface.root.clientWidth;
    const scale = width / zoom.total;
    this.boxes = [];
    for (let above = zoom.parent; above; above = above.parent)
      this.boxes.unshift([{ node: above, left: 0, right: width }]);
    for (let row = zoom.total ? [{ node: zoom, left: 0, right: width }] : []; row.length;) {
      this.boxes.push(row);
      row = row.flatMap(({ node, left }) =>
        node.children
          .filter(({ total }) => total * scale >= NARROWEST && total >= least)
          .map((child) => ({ node: child, left, right: (left += child.total * scale) })),
      );
    }
  }

  draw() {
    const { surface } = this;
    const matches = searchTest();
    const selected = this.follow(this.selection);
    this.layOut();
    const context = surface.begin(this.boxes.length * ROW_HEIGHT);
    this.boxes.forEach((boxes, depth) => {
      const y = depth * ROW_HEIGHT;
      if (!surface.isRowVisible(y)) return;
      for (const { node, left, right } of boxes) {
        surface.box(
          left,
          right,
          y,
          this.style.color(node, matches),
          data.functions[node.func].name,
        );
        if (node !== selected || !node.parent) continue;
        context.strokeStyle = themeValue("text");
        context.strokeRect(left + 0.5, y + 0.5, right - left - 2, ROW_HEIGHT - 2);
      }
    });
  }

  update() {
    const { root } = this.style.profile();
    const matches = searchTest();
    const reset = () => this.zoomTo(root);
    fill(
      this.bar,
      el("span", { class: "spacer" }, this.style.controls()),
      matches &&
        el(
          "span",
          { id: "matched" },
          `Matches: ${formatPercent(matchedWeight(root, matches), root.total)}`,
        ),
      el("button", { onclick: reset, disabled: !listChoice("zoom").length }, "Reset zoom"),
    );
    fill(
      this.status,
      root.total
        ? this.describe(this.follow(this.selection)).join("  ·  ")
        : "Nothing passes the filters.",
    );
    this.draw();
  }
}
