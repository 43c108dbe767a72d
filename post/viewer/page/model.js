// SPDX-License-Identifier: GPL-3.0-or-later
// Adds up the weights that pass the filters. The stacks themselves come from post. They may be
// deeper than the browser's own stack, so nothing walks them by recursion.
import { data, measure } from "post/viewer/page/data.js";
import { choice, listChoice, numberChoice } from "post/viewer/page/state.js";

export const FILTERS = [
  "from",
  "to",
  "process",
  "thread",
  "state",
  "cpu",
  "focus",
  "module",
  "charge",
  "hide",
  "weigh",
  "inlined",
];

/**
 * @typedef {object} CallNode
 * @property {number} func
 * @property {CallNode | undefined} parent
 * @property {CallNode[]} children The heaviest first.
 * @property {number} self
 * @property {number} total
 *
 * @typedef {{func: number, self: number, total: number, nodes: CallNode[]}} FunctionTotals
 * @typedef {{root: CallNode, functions: Map<number, FunctionTotals>, least: number}} Profile
 */

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

/** The chosen range, widened to whole slices. */
export function range() {
  const { from, to, sliceWidth, slices } = data;
  const slice = (/** @type {number} */ at) => (at - from) / sliceWidth;
  const first = clamp(Math.floor(slice(numberChoice("from") ?? from)), 0, slices.length - 1);
  const end = clamp(Math.ceil(slice(numberChoice("to") ?? to)), first + 1, slices.length);
  const whole = first === 0 && end === slices.length;
  return {
    first,
    end,
    whole,
    from: from + first * sliceWidth,
    to: Math.min(to, from + end * sliceWidth),
  };
}

/** @param {number} thread */
export function isThreadShown(thread) {
  const { pid, tid } = data.threads[thread];
  return (numberChoice("process") ?? pid) === pid && (numberChoice("thread") ?? tid) === tid;
}

export function shownTracks() {
  const wanted = choice("state");
  return data.tracks.map(
    ({ thread, state, cpu }) =>
      isThreadShown(thread) &&
      (numberChoice("cpu") ?? cpu) === cpu &&
      (!wanted || wanted === state || (wanted === "waiting" && state !== "running")),
  );
}

/**
 * The models count by instruction, so a function's cost is shared among its stacks by their
 * instructions.
 * @param {Float64Array} self
 */
function weighByMeasure(self) {
  const { functions } = data.tree;
  const index = measure();
  const whole = new Float64Array(data.functions.length);
  for (const cells of data.slices)
    for (let i = 0; i < cells.length; i += 3) whole[functions[cells[i]]] += cells[i + 2];
  functions.forEach((func, id) => {
    if (self[id]) self[id] *= (data.models?.costs[func]?.[index] ?? 0) / whole[func];
  });
}

/** @param {boolean[]} tracks */
function nodeWeights(tracks) {
  const self = new Float64Array(data.tree.parents.length);
  const { first, end } = range();
  for (const cells of data.slices.slice(first, end))
    for (let i = 0; i < cells.length; i += 3)
      if (tracks[cells[i + 1]]) self[cells[i]] += cells[i + 2];
  if (measure() >= 0) weighByMeasure(self);
  const total = self.slice();
  for (let id = total.length - 1; id > 0; id--) total[data.tree.parents[id]] += total[id];
  return { self, total };
}

/**
 * @param {number} func
 * @param {CallNode | undefined} parent
 * @returns {CallNode}
 */
function newNode(func, parent) {
  return { func, parent, children: [], self: 0, total: 0 };
}

/** @param {boolean[]} tracks */
function buildTree(tracks) {
  const { self, total } = nodeWeights(tracks);
  const focus = numberChoice("focus");
  const focusModule = numberChoice("module");
  const charged = new Set(listChoice("charge"));
  const folds = choice("inlined") === "fold";
  const root = newNode(0, undefined);
  const made = [root];
  /** @type {Map<number, number>} */
  const byPath = new Map();
  // Where each of post's nodes lands in `made`; 0 while it is above the focus.
  const places = new Int32Array(self.length);
  for (let id = 1; id < self.length; id++) {
    if (!total[id]) continue;
    const func = data.tree.functions[id];
    const { module, inlined } = data.functions[func];
    const above = places[data.tree.parents[id]];
    if (!above && ((focus ?? func) !== func || (focusModule ?? module) !== module)) continue;
    const path = above * data.functions.length + func;
    let place = above && (charged.has(module) || (inlined && folds)) ? above : byPath.get(path);
    if (place === undefined) {
      place = made.push(newNode(func, made[above])) - 1;
      made[above].children.push(made[place]);
      byPath.set(path, place);
    }
    places[id] = place;
    made[place].self += self[id];
  }
  for (const node of made.reverse()) {
    node.total += node.self;
    if (node.parent) node.parent.total += node.total;
    node.children.sort((a, b) => b.total - a.total || a.func - b.func);
  }
  return root;
}

/**
 * Visits a tree, saying whether each node is the outermost one with its key. Recursion then
 * counts once.
 * @param {CallNode} root
 * @param {(node: CallNode) => number | undefined} keyOf
 * @param {(node: CallNode, key: number, outermost: boolean) => void} visit
 */
function walk(root, keyOf, visit) {
  const open = new Set();
  /** @type {(CallNode | number)[]} A number is a key that closes there. */
  const ahead = [...root.children].reverse();
  for (let node; (node = ahead.pop()) !== undefined;) {
    if (typeof node === "number") {
      open.delete(node);
      continue;
    }
    const key = keyOf(node);
    if (key !== undefined) {
      visit(node, key, !open.has(key));
      if (!open.has(key)) ahead.push(key);
      open.add(key);
    }
    for (let i = node.children.length; i--;) ahead.push(node.children[i]);
  }
}

/**
 * @param {boolean[]} tracks
 * @returns {Profile}
 */
export function buildProfile(tracks) {
  const root = buildTree(tracks);
  /** @type {Map<number, FunctionTotals>} */
  const functions = new Map();
  walk(
    root,
    (node) => node.func,
    (node, func, outermost) => {
      const totals = functions.get(func) ?? { func, self: 0, total: 0, nodes: [] };
      functions.set(func, totals);
      totals.self += node.self;
      totals.nodes.push(node);
      if (outermost) totals.total += node.total;
    },
  );
  return { root, functions, least: (root.total * (numberChoice("hide") ?? 0)) / 100 };
}

/** @type {{key: string, profile: Profile} | undefined} */
let cached;

/** The profile under the filters. It is the same object until they change. */
export function profile() {
  const key = FILTERS.map(choice).join();
  if (cached?.key !== key) cached = { key, profile: buildProfile(shownTracks()) };
  return cached.profile;
}

/**
 * @param {number} func
 * @param {"callers" | "callees"} side
 * @returns {[func: number, weight: number][]} The heaviest first.
 */
export function neighbours(func, side) {
  /** @type {Map<number, number>} */
  const weights = new Map();
  const keyOf = (/** @type {CallNode} */ node) => {
    const caller = node.parent?.func || undefined;
    if (side === "callers") return node.func === func ? caller : undefined;
    return caller === func ? node.func : undefined;
  };
  walk(profile().root, keyOf, (node, key, outermost) => {
    if (outermost) weights.set(key, (weights.get(key) ?? 0) + node.total);
  });
  return [...weights].sort((a, b) => b[1] - a[1]);
}

/** @param {CallNode | undefined} node The function whose code it is. */
function holderOf(node) {
  while (node && data.functions[node.func].inlined) node = node.parent;
  return node?.func;
}

/** @param {number} func The weight of each function that its code calls, inlined code too. */
export function calledFrom(func) {
  /** @type {Map<number, number>} */
  const weights = new Map();
  const keyOf = (/** @type {CallNode} */ node) =>
    !data.functions[node.func].inlined && holderOf(node.parent) === func ? node.func : undefined;
  walk(profile().root, keyOf, (node, key, outermost) => {
    if (outermost) weights.set(key, (weights.get(key) ?? 0) + node.total);
  });
  return weights;
}

/** @param {number} func Itself, or if it is inlined, what holds its heaviest copy. */
export function codeHolder(func) {
  const nodes = profile().functions.get(func)?.nodes;
  if (!data.functions[func].inlined || !nodes) return func;
  return holderOf(nodes.reduce((best, node) => (node.total > best.total ? node : best))) || func;
}

/** @returns {((func: number) => boolean) | undefined} Undefined when nothing is searched for. */
export function searchTest() {
  const words = choice("search").trim().toLowerCase();
  if (!words) return undefined;
  const hits = data.functions.map(
    (func, id) =>
      id > 0 && Boolean(func) && (func.signature ?? func.name).toLowerCase().includes(words),
  );
  return (func) => hits[func];
}

/**
 * The outermost matches below a node.
 * @param {CallNode} root
 * @param {(func: number) => boolean} matches
 */
export function* matchesBelow(root, matches) {
  const ahead = [root];
  for (let node; (node = ahead.pop());)
    for (const child of node.children) {
      if (matches(child.func)) yield child;
      else ahead.push(child);
    }
}

/**
 * The weight of the stacks that hold a match.
 * @param {CallNode} root
 * @param {(func: number) => boolean} matches
 */
export function matchedWeight(root, matches) {
  return [...matchesBelow(root, matches)].reduce((sum, node) => sum + node.total, 0);
}

/** The function with the greatest total that matches the search. */
export function heaviestMatch() {
  const matches = searchTest();
  const all = [...profile().functions.values()].filter(({ func }) => matches?.(func));
  return all.sort((a, b) => b.total - a.total)[0]?.func;
}

/** The function that the user chose, else the one with the most weight of its own. */
export function chosenFunction() {
  const chosen = numberChoice("function");
  if (chosen && data.functions[chosen]) return chosen;
  let best;
  for (const totals of profile().functions.values())
    if (!best || totals.self > best.self) best = totals;
  return best?.func;
}
