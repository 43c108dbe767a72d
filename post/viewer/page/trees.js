// SPDX-License-Identifier: GPL-3.0-or-later
// The top-down tree of callees, and the bottom-up tree of callers.
import { el, isTyping } from "web/dom.js";
import { formatWeight, moduleName } from "post/viewer/page/data.js";
import { matchesBelow, profile, searchTest } from "post/viewer/page/model.js";
import { RowList, functionCell, numberCell, row, shareCell } from "post/viewer/page/rows.js";
import { adjust, choice, choose } from "post/viewer/page/state.js";

const INDENT = 14;
const DEEPEST_INDENT = 40;
/** A search opens the paths to matches until the tree has this many rows. */
const SEARCH_ROWS = 2000;

/**
 * @typedef {import("post/viewer/page/model.js").CallNode} CallNode
 * @typedef {object} Branch
 * @property {number} func
 * @property {number} weight
 * @property {number} other Top-down, its own weight; bottom-up, a leaf's total.
 * @property {() => Branch[]} children The heaviest first.
 * @property {(matches: (func: number) => boolean) => boolean} leadsTo Whether a match lies below.
 * @typedef {{branch: Branch, path: string, depth: number, open: boolean, leaf: boolean}} Line
 */

/**
 * @param {CallNode} node
 * @returns {Branch[]}
 */
function calleesOf(node) {
  return node.children.map((child) => ({
    func: child.func,
    weight: child.total,
    other: child.self,
    children: () => calleesOf(child),
    leadsTo: (matches) => !matchesBelow(child, matches).next().done,
  }));
}

/**
 * Groups stacks, each of which has been climbed up to `node`, by that node's function.
 * @param {{node: CallNode | undefined, weight: number}[]} stacks
 * @param {boolean} areLeaves
 * @returns {Branch[]}
 */
function climb(stacks, areLeaves) {
  /** @type {Map<number, typeof stacks>} */
  const groups = new Map();
  for (const { node, weight } of stacks) {
    if (!node?.parent || !weight) continue;
    const group = groups.get(node.func) ?? [];
    groups.set(node.func, group);
    group.push({ node: node.parent, weight });
  }
  return [...groups]
    .map(([func, group]) => ({
      func,
      weight: group.reduce((sum, stack) => sum + stack.weight, 0),
      other: areLeaves ? (profile().functions.get(func)?.total ?? 0) : 0,
      children: () => climb(group, false),
      leadsTo: () => false,
    }))
    .sort((a, b) => b.weight - a.weight);
}

export class TreeView {
  /** @param {boolean} bottomUp */
  constructor(bottomUp) {
    this.bottomUp = bottomUp;
    /** @type {Map<string, boolean>} What the user opened or closed, by path. */
    this.opened = new Map();
    /** @type {Line[]} */
    this.lines = [];
    /** @type {unknown[]} What the lines were made from. */
    this.inputs = [];
    this.matches = searchTest();
    this.list = new RowList("tree", {
      render: (index) => this.render(index),
      onSelect: (index) => adjust({ function: this.lines[index].branch.func }),
      onOpen: (index) => choose({ view: "code", function: this.lines[index].branch.func }),
    });
    this.root = el(
      "div",
      { class: "view", id: bottomUp ? "bottom-up" : "top-down" },
      this.list.root,
    );
    this.list.root.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { selected } = this.list;
    const line = this.lines[selected];
    if (!line || isTyping(event) || !["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    event.preventDefault();
    const opens = event.key === "ArrowRight";
    const parent = this.lines.findLastIndex((above, i) => i < selected && above.depth < line.depth);
    if (!line.leaf && line.open !== opens) this.toggle(line);
    else if (opens && line.open) this.list.select(selected + 1);
    else if (!opens && parent >= 0) this.list.select(parent);
  }

  onSearch() {
    const hits = this.lines.flatMap((line, i) => (this.matches?.(line.branch.func) ? [i] : []));
    if (hits.length) this.list.select(hits.find((i) => i > this.list.selected) ?? hits[0]);
  }

  /** @param {Line} line */
  toggle(line) {
    this.opened.set(line.path, !line.open);
    this.rebuild();
    this.list.root.focus();
  }

  /** @param {number} index */
  render(index) {
    const line = this.lines[index];
    const { func, weight, other } = line.branch;
    const { total } = profile().root;
    const toggle = el(
      "button",
      {
        class: "toggle",
        style: `--indent: ${Math.min(line.depth, DEEPEST_INDENT) * INDENT}px`,
        tabindex: -1,
        disabled: line.leaf,
        "aria-label": line.open ? "Close" : "Open",
        onclick: () => this.toggle(line),
      },
      line.leaf ? "" : line.open ? "▾" : "▸",
    );
    return row(
      Boolean(this.matches?.(func)) && "match",
      shareCell(weight, total),
      numberCell(formatWeight(weight)),
      shareCell(other, total),
      numberCell(other > 0 && formatWeight(other)),
      functionCell(func, toggle),
      el("span", { class: "muted" }, moduleName(func)),
    );
  }

  rebuild() {
    const { root, functions, least } = profile();
    const matches = (this.matches = searchTest());
    const selected = this.lines[this.list.selected]?.path;
    /** @type {{branch: Branch, path: string, depth: number}[]} The next line is the last. */
    const ahead = [];
    /** @type {(branches: Branch[], above: string, depth: number) => void} */
    const add = (branches, above, depth) => {
      for (const branch of branches.reverse())
        ahead.push({ branch, path: `${above}.${branch.func}`, depth });
    };
    const leaves = () =>
      [...functions.values()]
        .flatMap(({ nodes }) => nodes)
        .map((node) => ({ node, weight: node.self }));
    this.lines = [];
    add(this.bottomUp ? climb(leaves(), true) : calleesOf(root), "", 0);
    for (let next; (next = ahead.pop());) {
      const { branch, path, depth } = next;
      const leads = Boolean(matches && branch.leadsTo(matches));
      const isCut = matches && !depth && !leads && !matches(branch.func);
      if (branch.weight < least || isCut) continue;
      const children = branch.children();
      const isHot = !this.bottomUp && branch.weight >= root.total / 10;
      const opensItself = matches ? leads && this.lines.length < SEARCH_ROWS : isHot;
      const leaf = !children.some((child) => child.weight >= least);
      const open = !leaf && (this.opened.get(path) ?? opensItself);
      this.lines.push({ branch, path, depth, open, leaf });
      if (open) add(children, path, depth + 1);
    }
    this.list.selected = this.lines.findIndex((line) => line.path === selected);
    const [first, second] = this.bottomUp ? ["Self", "Total"] : ["Total", "Self"];
    this.list.show(
      row(
        "",
        numberCell(first),
        "",
        numberCell(second),
        "",
        this.bottomUp ? "Function, then its callers" : "Function, then its callees",
        "Module",
      ),
      this.lines.length,
    );
  }

  update() {
    const inputs = [profile(), choice("search")];
    if (inputs.some((input, i) => input !== this.inputs[i])) this.rebuild();
    else this.list.draw();
    this.inputs = inputs;
  }
}
