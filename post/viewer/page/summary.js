// SPDX-License-Identifier: GPL-3.0-or-later
// What ran, the totals, and what the trace lacks.
import { el, fill } from "web/dom.js";
import { data, describeWeight, formatWeight, moduleName } from "post/viewer/page/data.js";
import { FILTERS, profile } from "post/viewer/page/model.js";
import { functionCell, numberCell, row, shareCell } from "post/viewer/page/rows.js";
import { choice, linkTo } from "post/viewer/page/state.js";

const TOP_FUNCTIONS = 12;

/**
 * @param {string} id
 * @param {string} title
 * @param {(import("web/dom.js").Child | import("web/dom.js").Child[])[]} children
 */
function card(id, title, ...children) {
  return el("section", { class: "card", id }, el("h2", {}, title), ...children);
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
          el("a", { href: linkTo({ view: "code", function: func }) }, functionCell(func)),
          el("span", { class: "muted" }, moduleName(func)),
        ),
      ),
  );
}

export class SummaryView {
  constructor() {
    this.root = el("div", { class: "view", id: "summary" });
  }

  update() {
    fill(
      this.root,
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
      data.tree.parents.length > 1 && hottest(),
    );
  }
}
