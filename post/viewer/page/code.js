// SPDX-License-Identifier: GPL-3.0-or-later
// A function's source beside its assembly. Choosing a line in either marks it in the other.
import { el, fill } from "web/dom.js";
import { formatInteger, formatPercent } from "web/format.js";
import { data, describeWeight, formatWeight, loadCode, moduleName } from "post/viewer/page/data.js";
import { filterButtons } from "post/viewer/page/functions.js";
import { chosenFunction, neighbours, range, shownTracks } from "post/viewer/page/model.js";
import { RowList, numberCell, row, shareCell } from "post/viewer/page/rows.js";
import { adjust, choice, choose, linkTo } from "post/viewer/page/state.js";

/**
 * @typedef {import("post/viewer/page/data.js").Code} Code
 * @typedef {import("post/viewer/page/data.js").CodeRow} CodeRow
 * @typedef {{file: number, line: number, text: string, rows: number[]}} SourceLine
 *   Line 0 is the heading of a file, and line -1 stands for lines that are left out.
 */

/** @param {Code} code The weight of each series under the filters. */
function sumSeries(code) {
  const tracks = shownTracks();
  const { first, end } = code.sliced ? range() : { first: 0, end: 1 };
  return code.series.map((cells) => {
    let sum = 0;
    for (let i = 0; i < cells.length; i += 3)
      if (cells[i] >= first && cells[i] < end && tracks[cells[i + 1]]) sum += cells[i + 2];
    return sum;
  });
}

/**
 * For each row, the weight of what it calls. The tree does not tell call sites apart, so a callee
 * that has several counts for none.
 * @param {Code} code
 * @param {number} func
 */
function calledWeights({ rows }, func) {
  const weights = new Map(neighbours(func, "callees"));
  const seen = new Set();
  for (const callee of rows.flatMap(({ callees }) => callees ?? [])) {
    if (seen.has(callee)) weights.delete(callee);
    seen.add(callee);
  }
  return rows.map(({ callees = [] }) =>
    callees.reduce((sum, callee) => sum + (weights.get(callee) ?? 0), 0),
  );
}

/** @param {Code} code */
function hasSource({ files }) {
  return files.some(({ lines }) => lines.some(([, text]) => text));
}

/** @param {Code} code */
function sourceLines(code) {
  /** @type {SourceLine[]} */
  const lines = [];
  code.files.forEach(({ path, lines: texts }, file) => {
    lines.push({ file, line: 0, text: path, rows: [] });
    texts.forEach(([line, text], i) => {
      if (i && line > texts[i - 1][0] + 1) lines.push({ file, line: -1, text: "⋯", rows: [] });
      lines.push({ file, line, text, rows: [] });
    });
  });
  const byPlace = new Map(lines.map((line) => [`${line.file}:${line.line}`, line]));
  code.rows.forEach(({ file, line }, index) => byPlace.get(`${file}:${line}`)?.rows.push(index));
  return lines;
}

export class CodeView {
  constructor() {
    /** @type {Code} */
    this.code = { rows: [], files: [], series: [], sliced: true };
    /** @type {SourceLine[]} */
    this.lines = [];
    /** @type {number[]} */
    this.sums = [];
    this.ownTotal = 0;
    /** @type {number[]} */
    this.below = [];
    this.source = new RowList("source", {
      render: (index) => this.renderSource(this.lines[index]),
      onSelect: (index) => this.selectLine(this.lines[index]),
    });
    this.assembly = new RowList("assembly", {
      render: (index) => this.renderInstruction(index),
      onSelect: (index) => adjust({ address: this.code.rows[index].address }),
      onOpen: (index) => this.follow(this.code.rows[index]),
    });
    this.bar = el("div", { class: "bar" });
    this.message = el("p", { class: "notice" });
    this.panes = el("div", { class: "split" }, this.source.root, this.assembly.root);
    this.root = el("div", { class: "view", id: "code" }, this.bar, this.message, this.panes);
  }

  /**
   * @param {number} index
   * @param {"own" | "taken"} kind
   */
  weight(index, kind) {
    return this.sums[this.code.rows[index][kind] ?? -1] ?? 0;
  }

  /** @param {number[]} indexes */
  hottest(indexes) {
    const heat = (/** @type {number} */ index) => this.weight(index, "own") + this.below[index];
    return indexes.reduce((best, index) => (heat(index) > heat(best) ? index : best));
  }

  /** @param {SourceLine} line */
  selectLine({ rows }) {
    if (rows.length) adjust({ address: this.code.rows[this.hottest(rows)].address });
  }

  /** @param {CodeRow} instruction */
  follow({ callees, target }) {
    if (callees) choose({ function: callees[0], address: undefined });
    else if (target !== undefined) choose({ address: this.code.rows[target].address });
  }

  /** @param {SourceLine} line */
  renderSource({ line, text, rows }) {
    if (!line) return el("div", { class: "row file tail", title: text }, el("bdi", {}, text));
    const own = rows.reduce((sum, index) => sum + this.weight(index, "own"), 0);
    return row(
      !rows.length && "muted",
      shareCell(own, this.ownTotal),
      el("span", { class: "number muted" }, line > 0 && line),
      el("span", { class: "text" }, text),
    );
  }

  /** @param {number} index What it calls, or how its branch went. */
  outcome(index) {
    const { callees, conditional, note, target } = this.code.rows[index];
    const [own, taken, below] = [
      this.weight(index, "own"),
      this.weight(index, "taken"),
      this.below[index],
    ];
    const jump =
      target !== undefined &&
      el(
        "a",
        {
          href: linkTo({ address: this.code.rows[target].address }),
        },
        target > index ? "↓ " : "↑ ",
        this.code.rows[target].address,
      );
    return el(
      "span",
      { class: "outcome" },
      jump,
      (callees ?? []).map((func) =>
        el(
          "a",
          { href: linkTo({ function: func, address: undefined }) },
          `→ ${data.functions[func].name}`,
        ),
      ),
      Boolean(conditional) &&
        data.traced &&
        own > 0 &&
        el(
          "span",
          {
            title: `${formatInteger(taken)} of ${formatInteger(own)}`,
          },
          !taken
            ? "never taken"
            : taken >= own
              ? "always taken"
              : `taken ${formatPercent(taken, own)}`,
        ),
      below > 0 && el("span", {}, `${formatWeight(below)} inside`),
      note && el("span", { title: note }, note.split(":")[0]),
    );
  }

  /** @param {number} index */
  renderInstruction(index) {
    const { address, text, line, inlined } = this.code.rows[index];
    const own = this.weight(index, "own");
    const isLinked = this.lines[this.source.selected]?.rows.includes(index);
    const isCold = data.traced && !own;
    return row(
      `${isLinked ? "linked" : ""} ${isCold ? "muted" : ""}`,
      shareCell(own, this.ownTotal),
      numberCell(own > 0 && formatWeight(own)),
      el("span", { class: "number muted" }, address),
      el(
        "span",
        { class: "number muted", title: inlined && `Inlined from ${inlined}` },
        inlined && "↳",
        line,
      ),
      el("span", { class: "text", title: text }, text),
      this.outcome(index),
    );
  }

  /** @param {Code | undefined} code */
  explain(code) {
    if (!code)
      return "This page has no room for this function's code. post -serve shows every function.";
    if (!code.rows.length) return "There is no code to show for this entry.";
    if (!code.sliced && !range().whole)
      return "This function's weights are for the whole trace. post -serve has them by range.";
    if (!code.files.length) return "No source: the binary is missing, or was built without -g.";
    return hasSource(code)
      ? ""
      : `No source: post could not read ${code.files[0].path}. Use -srcmap OLD=NEW.`;
  }

  async update() {
    const func = chosenFunction();
    const code = func === undefined ? undefined : await loadCode(func);
    if (func !== chosenFunction()) return;
    this.message.textContent =
      func === undefined ? "Nothing passes the filters." : this.explain(code);
    this.message.hidden = !this.message.textContent;
    this.panes.hidden = !code?.rows.length;
    this.source.root.hidden = !code || !hasSource(code);
    if (code && code !== this.code) {
      this.code = code;
      this.lines = sourceLines(code);
      this.source.count = this.assembly.count = 0;
      this.assembly.root.style.setProperty("--digits", String(code.rows.at(-1)?.address.length));
    }
    this.sums = sumSeries(this.code);
    this.below = calledWeights(this.code, func ?? 0);
    const indexes = code?.rows.map((_, index) => index) ?? [];
    this.ownTotal = indexes.reduce((sum, index) => sum + this.weight(index, "own"), 0);
    fill(
      this.bar,
      func !== undefined && [
        el("h2", { class: "mono" }, data.functions[func].signature ?? data.functions[func].name),
        el(
          "span",
          { class: "muted" },
          moduleName(func),
          code && `, self ${describeWeight(this.ownTotal)}`,
        ),
        el("span", { class: "spacer" }),
        ...filterButtons(func),
      ],
    );
    if (!indexes.length) return;
    const chosen = this.code.rows.findIndex(({ address }) => address === choice("address"));
    this.assembly.selected = chosen >= 0 ? chosen : this.hottest(indexes);
    this.source.selected = this.lines.findIndex(({ rows }) =>
      rows.includes(this.assembly.selected),
    );
    this.source.show(row("", numberCell("Self"), numberCell("Line"), "Source"), this.lines.length);
    this.assembly.show(
      row(
        "",
        numberCell("Self"),
        numberCell(data.traced && "Runs"),
        numberCell("Address"),
        numberCell("Line"),
        "Instruction",
        "Goes to",
      ),
      indexes.length,
    );
    for (const list of [this.source, this.assembly]) list.reveal(list.selected, true);
  }
}
