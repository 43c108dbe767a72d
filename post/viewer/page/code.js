// SPDX-License-Identifier: GPL-3.0-or-later
// A function's source beside its assembly. Choosing a line in either marks it in the other.
import { el, fill } from "web/dom.js";
import { formatInteger, formatPercent } from "web/format.js";
import {
  SERVER_LOST,
  data,
  describeWeight,
  formatWeight,
  loadCode,
  measure,
  moduleName,
} from "post/viewer/page/data.js";
import { filterButtons } from "post/viewer/page/functions.js";
import {
  calledFrom,
  chosenFunction,
  codeHolder,
  range,
  shownTracks,
} from "post/viewer/page/model.js";
import { RowList, numberCell, row, shareCell } from "post/viewer/page/rows.js";
import { adjust, choice, choose, linkTo } from "post/viewer/page/state.js";

/**
 * @typedef {import("post/viewer/page/data.js").Code} Code
 * @typedef {import("post/viewer/page/data.js").CodeRow} CodeRow
 * @typedef {{file: number, line: number, text: string, rows: number[], inlined: number[]}}
 *   SourceLine `rows` are its own instructions, and `inlined` those of its inlined calls.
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
 * For each row, the weight of what it calls. The tree does not tell call sites apart, so they
 * share a callee's weight as they do in the whole trace.
 * @param {Code} code
 * @param {number} func
 */
function calledWeights({ rows }, func) {
  const weights = calledFrom(func);
  const wholes = new Map();
  for (const { callees = [], called = [] } of rows)
    callees.forEach((callee, i) => wholes.set(callee, (wholes.get(callee) ?? 0) + called[i]));
  return rows.map(({ callees = [], called = [] }) =>
    callees.reduce(
      (sum, callee, i) =>
        sum + ((weights.get(callee) ?? 0) * called[i]) / (wholes.get(callee) || 1),
      0,
    ),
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
    lines.push({ file, line: 0, text: path, rows: [], inlined: [] });
    texts.forEach(([line, text], i) => {
      if (i && line > texts[i - 1][0] + 1)
        lines.push({ file, line: -1, text: "⋯", rows: [], inlined: [] });
      lines.push({ file, line, text, rows: [], inlined: [] });
    });
  });
  const byPlace = new Map(lines.map((line) => [`${line.file}:${line.line}`, line]));
  code.rows.forEach(({ file, line, outer = [] }, index) => {
    const own = byPlace.get(`${file}:${line}`);
    own?.rows.push(index);
    for (const caller of new Set(outer.map((place) => byPlace.get(place.join(":")))))
      if (caller !== own) caller?.inlined.push(index);
  });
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
    this.total = 0;
    /** @type {number | undefined} */
    this.func = undefined;
    /** The line that the user chose, which may be one that calls inlined code. */
    this.chosenLine = -1;
    /** @type {number[]} */
    this.below = [];
    this.source = new RowList("source", {
      render: (index) => this.renderSource(this.lines[index]),
      onSelect: (index) => this.selectLine(index),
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

  /** @param {number} index Its own weight, by the chosen measure. */
  self(index) {
    const runs = this.weight(index, "own");
    if (measure() < 0 || !runs) return runs;
    const { own = 0, costs } = this.code.rows[index];
    const allRuns = this.code.series[own].reduce((sum, n, i) => sum + (i % 3 === 2 ? n : 0), 0);
    return ((costs?.[measure()] ?? 0) * runs) / allRuns;
  }

  /** @param {number[]} indexes With what they call. */
  totalOf(indexes) {
    return indexes.reduce((sum, index) => sum + this.self(index) + this.below[index], 0);
  }

  /** @param {number[]} indexes */
  hottest(indexes) {
    const heat = (/** @type {number} */ index) => this.totalOf([index]);
    return indexes.reduce((best, index) => (heat(index) > heat(best) ? index : best));
  }

  /** @param {number} index */
  selectLine(index) {
    const rows = [...this.lines[index].rows, ...this.lines[index].inlined];
    this.chosenLine = index;
    if (rows.length) adjust({ address: this.code.rows[this.hottest(rows)].address });
  }

  /**
   * Whether an instruction is of a line, or of a call that is inlined there.
   * @param {number} line
   * @param {number} index
   */
  holds(line, index) {
    const { rows = [], inlined = [] } = this.lines[line] ?? {};
    return rows.includes(index) || inlined.includes(index);
  }

  /** @param {CodeRow} instruction */
  follow({ callees, target }) {
    if (callees) choose({ function: callees[0], address: undefined });
    else if (target !== undefined) choose({ address: this.code.rows[target].address });
  }

  /** @param {SourceLine} line */
  renderSource({ line, text, rows, inlined }) {
    if (!line) return el("div", { class: "row file tail", title: text }, el("bdi", {}, text));
    const own = rows.reduce((sum, index) => sum + this.self(index), 0);
    return row(
      !rows.length && !inlined.length && "muted",
      shareCell(this.totalOf([...rows, ...inlined]), this.total),
      shareCell(own, this.ownTotal),
      el("span", { class: "number muted" }, line > 0 && line),
      el("span", { class: "text" }, text),
    );
  }

  /** @param {number} index What it calls, or how its branch went. */
  outcome(index) {
    const { address, callees, conditional, note, target } = this.code.rows[index];
    const { crash } = data;
    const crashed = crash?.address === address && crash.function === this.func;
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
      crashed && el("span", { class: "event fault" }, `${crash.signal} here`),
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
    const own = this.self(index);
    const isLinked = this.holds(this.source.selected, index);
    const isCold = data.traced && !this.weight(index, "own");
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

  /**
   * @param {number} func
   * @param {Code | undefined} code
   */
  explain(func, code) {
    const { generated, kernel } = data.functions[func];
    if (!code && data.served) return SERVER_LOST;
    if (!code)
      return "This page has no room for this function's code. post -serve shows every function.";
    if (!code.rows.length) return "There is no code to show for this entry.";
    if (!code.sliced && !range().whole)
      return "This function's weights are for the whole trace. post -serve has them by range.";
    if (!code.files.length && generated) return "No source: this code was generated as it ran.";
    if (!code.files.length && kernel) return "No source: give post the kernel's vmlinux with -k.";
    if (!code.files.length) return "No source: the binary is missing, or was built without -g.";
    return hasSource(code)
      ? ""
      : `No source: post could not read ${code.files[0].path}. Use -srcmap OLD=NEW.`;
  }

  async update() {
    const wanted = chosenFunction();
    const func = (this.func = wanted && codeHolder(wanted));
    const code = func === undefined ? undefined : await loadCode(func);
    if (wanted !== chosenFunction()) return;
    this.message.textContent =
      func === undefined ? "Nothing passes the filters." : this.explain(func, code);
    this.message.hidden = !this.message.textContent;
    this.panes.hidden = !code?.rows.length;
    this.source.root.hidden = !code || !hasSource(code);
    if (code && code !== this.code) {
      this.code = code;
      this.lines = sourceLines(code);
      this.chosenLine = -1;
      this.source.count = this.assembly.count = 0;
      this.assembly.root.style.setProperty("--digits", String(code.rows.at(-1)?.address.length));
    }
    this.sums = sumSeries(this.code);
    this.below = calledWeights(this.code, func ?? 0);
    const indexes = code?.rows.map((_, index) => index) ?? [];
    this.ownTotal = indexes.reduce((sum, index) => sum + this.self(index), 0);
    this.total = this.totalOf(indexes);
    fill(
      this.bar,
      func !== undefined && [
        el("h2", { class: "mono" }, data.functions[func].signature ?? data.functions[func].name),
        el(
          "span",
          { class: "muted" },
          moduleName(func),
          wanted !== func && `, with ${data.functions[wanted ?? 0].name} inlined`,
          code && `, self ${describeWeight(this.ownTotal)}`,
        ),
        el("span", { class: "spacer" }),
        ...filterButtons(func),
      ],
    );
    if (!indexes.length) return;
    const chosen = this.code.rows.findIndex(({ address }) => address === choice("address"));
    const copies = indexes.filter((index) => this.code.rows[index].within?.includes(wanted ?? 0));
    const selected = chosen >= 0 ? chosen : this.hottest(copies.length ? copies : indexes);
    // The function's own file comes first, so this finds the line in the function itself.
    const line = this.lines.findIndex((_, index) =>
      copies.length ? this.lines[index].rows.includes(selected) : this.holds(index, selected),
    );
    this.assembly.selected = selected;
    this.source.selected = this.holds(this.chosenLine, selected) ? this.chosenLine : line;
    this.source.show(
      row("", numberCell("Total"), numberCell("Self"), numberCell("Line"), "Source"),
      this.lines.length,
    );
    this.assembly.show(
      row(
        "",
        numberCell("Self"),
        numberCell(measure() >= 0 ? "Count" : data.traced && "Runs"),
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
