// SPDX-License-Identifier: GPL-3.0-or-later
// The instructions around the cursor, with the data that each touched.
import { el, fill } from "web/dom.js";
import { formatInteger } from "web/format.js";
import { cursor, cursorChoices } from "post/viewer/page/axis.js";
import { SERVER_LOST, WindowSource, data, server, threadLabel } from "post/viewer/page/data.js";
import { clamp } from "post/viewer/page/model.js";
import { LINE_HEIGHT, functionCell, keyDistance, numberCell, row } from "post/viewer/page/rows.js";
import { adjust, choose } from "post/viewer/page/state.js";
import { ValuePane } from "post/viewer/page/values.js";

const FETCH_MARGIN = 500;
const HEIGHT_SHARE = 0.36;

/** @typedef {import("post/viewer/page/data.js").Steps} Steps */

/** @param {import("post/viewer/page/data.js").Site} site */
function describeSite([address, func, offset, text, line, inModule]) {
  // The symbol says more than the address before it, and room is short.
  return { address, func, offset, text: text.replace(/0x[0-9a-f]+ </, "<"), line, inModule };
}

/**
 * @param {Steps} held
 * @param {number} position
 */
export function stepAt(held, position) {
  const [site, ...accesses] = [held.steps[position - held.from]].flat();
  return { ...describeSite(held.sites[site]), accesses: accesses.map((i) => held.accesses[i]) };
}

/** @param {ReturnType<typeof describeSite>} site */
function openCode({ func, inModule }) {
  choose({ view: "code", function: func, address: inModule });
}

/**
 * @param {ReturnType<typeof describeSite>} site
 * @param {string} number
 * @param {HTMLElement} details
 */
function siteRow({ address, func, offset, text, line }, number, details) {
  const name = functionCell(func);
  name.append(el("span", { class: "muted" }, `+0x${offset.toString(16)}`));
  return row(
    Boolean(data.functions[func].kernel) && "kernel",
    numberCell(number),
    el("span", { class: "number muted" }, address),
    name,
    el("span", { class: "text", title: text }, text),
    details,
    el("span", { class: "muted tail", title: line }, el("bdi", {}, line)),
  );
}

/** @param {Steps["faults"][0]} fault It did not complete, so it has no number. */
function faultRow([, site, signal]) {
  const details = el("span", {}, el("span", { class: "event fault" }, signal));
  const result = siteRow(describeSite(site), "fault", details);
  result.classList.add("fault");
  result.addEventListener("click", () => openCode(describeSite(site)));
  return result;
}

/** @param {import("post/viewer/page/data.js").Access} access */
export function describeAccess([write, size, address, place]) {
  return `${write ? "write" : "read"} ${size} ${address}${place && ` ${place}`}`;
}

/** @param {number} distance */
function moveCursor(distance) {
  adjust(cursorChoices(clamp(cursor() + distance, data.from, data.to - 1)));
}

export class StepList {
  /** @param {() => void} onArrival */
  constructor(onArrival) {
    this.source = new WindowSource("steps", data.steps ? [data.steps] : [], onArrival);
    this.first = 0;
    this.values = new ValuePane();
    this.rows = el("div", { class: "rows" });
    this.root = el(
      "div",
      { class: "list steps", role: "grid", tabindex: 0 },
      el(
        "div",
        { class: "head" },
        row(
          "",
          numberCell("Instruction"),
          numberCell("Address"),
          "Function",
          "Disassembly",
          "Data",
          "Source",
        ),
      ),
      this.rows,
    );
    this.root.addEventListener("keydown", (event) => {
      const distance = keyDistance(event, this.capacity);
      if (event.key === "Enter" && event.target === this.root) this.open(cursor());
      if (event.key === "w" && data.findsWriters) this.values.goToWriter(cursor(), 0);
      if (!distance) return;
      event.preventDefault();
      moveCursor(distance);
    });
    this.root.addEventListener("wheel", (event) => {
      event.preventDefault();
      moveCursor(Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / 40));
    });
  }

  get capacity() {
    const height = (this.root.parentElement?.clientHeight ?? 0) * HEIGHT_SHARE;
    return Math.max(Math.floor(height / LINE_HEIGHT) - 1, 1);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  fetch(from, to) {
    const held = this.source.best(from, to);
    if (!held) this.source.request(from - FETCH_MARGIN, to + FETCH_MARGIN);
    return held;
  }

  /** @param {number} position */
  open(position) {
    const held = this.source.best(position, position + 1);
    if (held) openCode(stepAt(held, position));
  }

  /**
   * @param {number} position
   * @param {import("post/viewer/page/data.js").Access} access
   * @param {number} index
   */
  accessCell(position, access, index) {
    const kind = access[0] ? "write" : "read";
    if (!data.findsWriters) return el("span", { class: kind }, describeAccess(access));
    const onclick = (/** @type {Event} */ event) => {
      event.stopPropagation();
      this.values.goToWriter(position, index);
    };
    const title = "Go to the previous write (w)";
    const tabindex = position === cursor() ? 0 : -1;
    return el("button", { class: kind, title, tabindex, onclick }, describeAccess(access));
  }

  /**
   * @param {Steps} held
   * @param {number} position
   */
  render(held, position) {
    const step = stepAt(held, position);
    const { accesses } = step;
    const touched = accesses.map(describeAccess).join(", ");
    const events = [
      ...held.threads.filter(([at], i) => i && at === position).map(([, id]) => threadLabel(id)),
      ...held.notes.filter(([at]) => at === position + 1).map(([, note]) => note),
    ].join(", ");
    const result = siteRow(
      step,
      formatInteger(position),
      el(
        "span",
        { title: `${touched} ${events}` },
        accesses.map((access, index) => this.accessCell(position, access, index)),
        events && el("span", { class: "event" }, events),
      ),
    );
    result.setAttribute("aria-selected", String(position === cursor()));
    result.addEventListener("click", (event) => {
      if (event.detail > 1) this.open(position);
      else if (getSelection()?.isCollapsed) moveCursor(position - cursor());
    });
    return [result, ...held.faults.filter(([at]) => at === position + 1).map(faultRow)];
  }

  update() {
    const at = cursor();
    this.values.update();
    const count = Math.min(this.capacity, data.to - data.from);
    const isNear = at >= this.first - 1 && at <= this.first + count;
    const wanted = isNear ? clamp(this.first, at - count + 1, at) : at - Math.floor(count / 2);
    this.first = clamp(wanted, data.from, data.to - count);
    const held = this.fetch(this.first, this.first + count) ?? this.source.best(at, at + 1);
    this.rows.classList.toggle("stale", !held && data.served && !server.isLost);
    if (held) {
      const positions = Array.from({ length: count }, (_, i) => this.first + i);
      fill(
        this.rows,
        positions
          .filter((position) => position >= held.from && position < held.to)
          .flatMap((position) => this.render(held, position)),
      );
    } else if (server.isLost) {
      fill(this.rows, el("p", { class: "notice" }, SERVER_LOST));
    } else if (data.steps && !data.served) {
      fill(
        this.rows,
        el(
          "p",
          { class: "notice" },
          `This page holds instructions ${formatInteger(data.steps.from)} to `,
          `${formatInteger(data.steps.to - 1)} one by one. `,
          `For these, use post -serve, or post -html -skip ${this.first}.`,
        ),
      );
    }
  }
}
