// SPDX-License-Identifier: GPL-3.0-or-later
// The distribution of the lengths of a function's calls.
import { el } from "web/dom.js";
import { formatInteger } from "web/format.js";
import { cursorChoices } from "post/viewer/page/axis.js";
import { data } from "post/viewer/page/data.js";
import { numberCell, row, shareCell } from "post/viewer/page/rows.js";
import { linkTo } from "post/viewer/page/state.js";

const MOST_SLOWEST = 3;

/** @param {{position: number, span: number, instructions: number}} call */
function callLink({ position, span, instructions }) {
  const width = Math.min(Math.ceil(span * 1.1) + 12, data.to - data.from);
  const choices = cursorChoices(Math.floor(position + span / 2), width);
  return el(
    "a",
    { href: linkTo({ view: "chart", ...choices, at: position }) },
    formatInteger(instructions),
  );
}

/** @param {number} func */
export function callLengths(func) {
  const lengths = data.models?.calls.find((entry) => entry.func === func);
  if (!lengths) return undefined;
  const { calls, median, p99, histogram, slowest } = lengths;
  return el(
    "section",
    { id: "lengths", class: "neighbours" },
    el("h2", {}, "Instructions in a call"),
    el(
      "div",
      { class: "muted" },
      `Median ${formatInteger(median)}; 99% up to ${formatInteger(p99)}. Slowest: `,
      slowest.slice(0, MOST_SLOWEST).flatMap((call, i) => [i > 0 && "; ", callLink(call)]),
    ),
    histogram.map(({ from, to, count }) =>
      row(
        "",
        shareCell(count, calls),
        numberCell(formatInteger(count)),
        `${formatInteger(from)} to ${formatInteger(to)}`,
      ),
    ),
  );
}
