// SPDX-License-Identifier: GPL-3.0-or-later
// What ran, the totals, and what the trace lacks.
import { el, fill } from "web/dom.js";
import { jumpChoices } from "post/viewer/page/axis.js";
import {
  data,
  describeWeight,
  formatCounter,
  formatPlace,
  formatWeight,
  moduleName,
  threadLabel,
} from "post/viewer/page/data.js";
import { FILTERS, profile, range } from "post/viewer/page/model.js";
import { functionCell, numberCell, row, shareCell } from "post/viewer/page/rows.js";
import { choice, linkTo } from "post/viewer/page/state.js";

const TOP_FUNCTIONS = 12;
const MOST_MARKS = 50;
const MOST_FRAMES = 12;

/**
 * @param {string} id
 * @param {string} title
 * @param {(import("web/dom.js").Child | import("web/dom.js").Child[])[]} children
 */
function card(id, title, ...children) {
  return el("section", { class: "card", id }, el("h2", {}, title), ...children);
}

/**
 * @param {import("post/viewer/page/state.js").Choices} choices
 * @param {import("web/dom.js").Child} label
 */
function codeLink(choices, label) {
  return el("a", { href: linkTo({ view: "code", address: undefined, ...choices }) }, label);
}

/** @param {import("post/viewer/page/data.js").Crash} crash */
function crashCard(crash) {
  const { signal, thread, at, stack, address, instruction, line, source } = crash;
  /** @type {[string, import("web/dom.js").Child][]} */
  const facts = [
    ["Line", line && el("span", {}, `${line}  `, el("code", {}, source?.trim()))],
    [
      "Instruction",
      instruction && codeLink({ function: crash.function, address }, el("code", {}, instruction)),
    ],
    ["Address", crash.data && el("code", {}, `0x${crash.data}`)],
    [
      "Stack",
      el(
        "div",
        {},
        stack
          .slice(0, MOST_FRAMES)
          .map((func) => el("div", {}, codeLink({ function: func }, functionCell(func)))),
        stack.length > MOST_FRAMES && `${stack.length - MOST_FRAMES} more`,
      ),
    ],
    ["Origin", crash.origin && el("pre", { class: "mono" }, crash.origin)],
    [
      "Before it",
      el(
        "a",
        { href: linkTo(jumpChoices(Math.max(at - 1, data.from))) },
        `The last of ${formatPlace(at)} instructions`,
      ),
    ],
  ];
  return card(
    "crash",
    `${threadLabel(thread)} crashed with ${signal}`,
    el(
      "dl",
      {},
      facts.flatMap(([label, value]) => (value ? [el("dt", {}, label), el("dd", {}, value)] : [])),
    ),
  );
}

function findings() {
  const all = data.models?.findings;
  if (!all) {
    const advice = "Add -models to post for findings, misses and the lengths of calls.";
    return (
      data.hasAddresses && card("findings", "Worth fixing", el("p", { class: "muted" }, advice))
    );
  }
  const lines = all.map(({ func, title, percent, evidence, advice, file, line, source }) =>
    el(
      "li",
      {},
      el("strong", {}, `${title}: about ${Math.round(percent)}% of the time`),
      el(
        "div",
        {},
        func > 0 && codeLink({ function: func }, functionCell(func)),
        file && ` ${file.split("/").at(-1)}:${line}  `,
        el("code", {}, source),
      ),
      el("div", {}, `${evidence} ${advice}`),
    ),
  );
  return card(
    "findings",
    "Worth fixing, by models of the caches and branches",
    lines.length ? el("ol", {}, lines) : el("p", { class: "muted" }, "No line stands out."),
  );
}

function hottest() {
  const { root, functions } = profile();
  const top = [...functions.values()].filter(({ self }) => self).sort((a, b) => b.self - a.self);
  const filtered = FILTERS.some(choice)
    ? `, of the ${describeWeight(root.total)} that pass the filters`
    : "";
  return card(
    "hottest",
    `Heaviest functions${filtered}`,
    top
      .slice(0, TOP_FUNCTIONS)
      .map(({ func, self }) =>
        row(
          "",
          shareCell(self, root.total),
          numberCell(formatWeight(self)),
          codeLink({ function: func }, functionCell(func)),
          el("span", { class: "muted" }, moduleName(func)),
        ),
      ),
  );
}

function counters() {
  const { from, to } = range();
  const lines = data.counters.map(({ name, unit, points }) => {
    const isInside = (/** @type {number} */ at) => at >= from && at <= to;
    const values = points.filter((_, i) => i % 3 && isInside(points[i - (i % 3)]));
    const ends = values.length ? [Math.min(...values), Math.max(...values)] : [];
    return row("", name, ...ends.map((value) => numberCell(formatCounter(value, unit))));
  });
  return (
    lines.length > 0 &&
    card("counters", "Counters", row("muted", "", numberCell("Least"), numberCell("Most")), lines)
  );
}

function marks() {
  const { from, to } = range();
  const all = data.moments.filter(({ kind, at }) => kind === "mark" && at >= from && at <= to);
  const lines = all
    .slice(0, MOST_MARKS)
    .map(({ at, text }) => row("", numberCell(formatPlace(at)), text));
  const rest =
    all.length > lines.length && el("div", { class: "muted" }, `${all.length - lines.length} more`);
  return lines.length > 0 && card("marks", "Marks", lines, rest);
}

export class SummaryView {
  constructor() {
    this.root = el("div", { class: "view", id: "summary" });
  }

  update() {
    fill(
      this.root,
      data.crash && crashCard(data.crash),
      el(
        "div",
        { id: "totals" },
        data.totals.map(([label, value, unit]) =>
          el(
            "div",
            { class: "card" },
            el("div", { class: "muted" }, label),
            el("strong", {}, formatWeight(value, unit)),
          ),
        ),
      ),
      el(
        "div",
        { class: "column" },
        card(
          "missing",
          "What is missing",
          data.missing.length
            ? el(
                "ul",
                {},
                data.missing.map((line) => el("li", {}, line)),
              )
            : el("p", { class: "good" }, "Nothing: the trace is whole."),
        ),
        card(
          "facts",
          "What ran",
          el(
            "dl",
            {},
            data.facts.flatMap(([label, value]) => [el("dt", {}, label), el("dd", {}, value)]),
          ),
        ),
      ),
      el(
        "div",
        { class: "column" },
        findings(),
        data.tree.parents.length > 1 && hottest(),
        counters(),
        marks(),
      ),
    );
  }
}
