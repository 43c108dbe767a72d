// SPDX-License-Identifier: MIT
// Alarms, captures, events, metrics and details.
import { el, fill } from "web/dom.js";
import { formatBytes } from "web/format.js";
import { captureLimits, captureSettings } from "perfometer/page/controls.js";
import { differs, formatValue, metricNamed, order, server, view } from "perfometer/page/model.js";

/** @typedef {import("perfometer/page/model.js").Overview} Overview */

/** @type {Record<string, string>} */
const ACTIONS = {
  pause: "pause it",
  profile: "take a profile",
  trace: "take a trace",
  note: "make a note",
};
/** @type {Record<string, string>} */
const STAGES = {
  receiving: "arriving…",
  decoding: "decoding…",
  saved: "saved",
  failed: "not saved",
};

/**
 * @param {string} id
 * @param {string} label
 * @param {Record<string, string>} options
 */
function choice(id, label, options) {
  return el(
    "select",
    { id, "aria-label": label },
    Object.entries(options).map(([value, name]) => el("option", { value }, name)),
  );
}

const alarmMetric = choice("alarm-metric", "Metric to check", {});
const alarmSign = choice("alarm-sign", "Direction", { ">": "is above", "<": "is below" });
const alarmValue = el("input", {
  id: "alarm-value",
  size: 7,
  required: true,
  placeholder: "such as 80 or 1.5G",
  "aria-label": "Threshold",
});
const alarmAction = choice("alarm-action", "Action", ACTIONS);
const alarmScope = choice("alarm-scope", "Processes", {
  all: "in any process",
  one: "in this process",
});
const alarmList = el("ul", { id: "alarms" });
const captureList = el("ul", { id: "captures" });
const noteList = el("ul", { id: "notes", "aria-live": "polite" });
const metricList = el("div", { id: "metrics" });
const detailList = el("dl", { id: "details" });
const presetName = el("input", {
  id: "preset",
  size: 14,
  required: true,
  pattern: "\\s*PAPI_\\w+\\s*",
  placeholder: "PAPI_L2_TCM",
  "aria-label": "PAPI preset",
});

/** @param {SubmitEvent} event */
async function addAlarm(event) {
  event.preventDefault();
  const alarm = `${alarmMetric.value}${alarmSign.value}${alarmValue.value}:${alarmAction.value}`;
  const program = alarmScope.value === "one" ? view.program : 0;
  if ((await order("add-alarm", { alarm, program, ...captureLimits() })) !== null)
    alarmValue.value = "";
}

/** @param {SubmitEvent} event */
async function addPreset(event) {
  event.preventDefault();
  if (await order("select", { metric: presetName.value })) presetName.value = "";
}

/**
 * @param {string} title
 * @param {boolean} needsLive
 * @param {HTMLElement[]} content
 */
function card(title, needsLive, ...content) {
  return el(
    "section",
    { class: "card", hidden: needsLive && server.replayed !== "" },
    el("h2", {}, title),
    content,
  );
}

const notesCard = card("Events", false, noteList);

export const panels = el(
  "aside",
  {},
  card(
    "Alarms",
    true,
    alarmList,
    el(
      "form",
      { class: "alarm-form", onsubmit: addAlarm },
      alarmMetric,
      alarmScope,
      alarmSign,
      alarmValue,
      alarmAction,
      el("button", { id: "add-alarm" }, "Add alarm"),
    ),
  ),
  card("Profiles and traces", true, captureList, captureSettings),
  notesCard,
  card("Process and host", false, detailList),
  card(
    "Metrics",
    true,
    metricList,
    el(
      "form",
      { class: "row", onsubmit: addPreset },
      presetName,
      el("button", {}, "Add PAPI preset"),
    ),
  ),
);

/** @param {Overview} overview */
function showAlarms({ alarms, programs }) {
  const rows = alarms.map(({ id, program, metric, above, threshold, action }) => {
    const where = program
      ? (programs.find((other) => other.id === program)?.title ?? "a removed process")
      : "any process";
    const limit = `${above ? "above" : "below"} ${formatValue(threshold, metric)}`;
    const rule = `${metricNamed(metric).title} ${limit}`;
    return { id, text: `${rule} in ${where}: ${ACTIONS[action]}` };
  });
  if (differs(alarmList, rows))
    fill(
      alarmList,
      rows.map(({ id, text }) =>
        el(
          "li",
          {},
          el("span", { class: "spacer" }, text),
          el("button", { onclick: () => order("remove-alarm", { id }) }, "Remove"),
        ),
      ),
    );
}

/** @type {Set<number> | null} The captures that need not be opened any more. */
let offered = null;

/** @param {Overview} overview */
function showCaptures({ captures }) {
  const ready = captures.filter(({ stage }) => stage === "ready");
  // A browser may block this; the link stays.
  for (const { id, program } of ready)
    if (offered && !offered.has(id) && program === view.program)
      open(`capture?id=${id}`, "_blank", "noopener");
  offered = new Set(ready.map(({ id }) => id));
  if (!differs(captureList, captures)) return;
  fill(
    captureList,
    captures
      .toReversed()
      .map(({ id, title, kind, stage, path, size }) =>
        el(
          "li",
          {},
          el(
            "span",
            { class: "spacer" },
            `${kind === "trace" ? "Trace" : "Profile"} of ${title}`,
            el("div", { class: "muted" }, `${path}, ${formatBytes(size)}`),
          ),
          stage === "ready"
            ? el("a", { class: "open", href: `capture?id=${id}`, target: "_blank" }, "Open")
            : el("span", { class: "muted" }, STAGES[stage]),
        ),
      ),
    !captures.length &&
      el("li", { class: "muted" }, "Press Profile or Trace, or let an alarm take one."),
  );
}

/** @param {Overview} overview */
function showNotes({ notes }) {
  notesCard.hidden = !notes.length;
  if (differs(noteList, notes.at(-1)?.id))
    fill(
      noteList,
      notes
        .toReversed()
        .map(({ title, level, text, milliseconds }) =>
          el(
            "li",
            { class: level },
            el("time", { class: "muted" }, new Date(milliseconds).toLocaleTimeString("en-GB")),
            el("span", {}, title && el("strong", {}, `${title}: `), text),
          ),
        ),
    );
}

/** @param {Overview} overview */
export function showPanels(overview) {
  showAlarms(overview);
  showCaptures(overview);
  showNotes(overview);
}

function showMetrics() {
  const usable = view.metrics.filter(({ problem }) => !problem);
  const problems = [...new Set(view.metrics.map(({ problem }) => problem))].filter(Boolean);
  const chosen = alarmMetric.value;
  if (
    differs(
      alarmMetric,
      usable.map(({ name }) => name),
    )
  ) {
    fill(
      alarmMetric,
      usable.map(({ name, title }) =>
        el("option", { value: name, selected: name === chosen }, title),
      ),
    );
  }
  fill(
    metricList,
    el(
      "div",
      { class: "switches" },
      usable.map(({ name, title, on }) =>
        el(
          "label",
          { title: name },
          el("input", {
            type: "checkbox",
            value: name,
            checked: on,
            onchange: async () =>
              (await order("select", { metric: name, on: Number(!on) })) ?? showMetrics(),
          }),
          ` ${title}`,
        ),
      ),
    ),
    problems.map((why) =>
      el(
        "p",
        { class: "muted" },
        el(
          "strong",
          {},
          view.metrics
            .filter(({ problem }) => problem === why)
            .map(({ title }) => title)
            .join(", "),
        ),
        `: unavailable, because ${why}.`,
      ),
    ),
  );
}

/** @param {import("perfometer/page/model.js").Description} description */
export function showDescription({ details }) {
  const rows = {
    Command: details?.command,
    Executable: details?.executable,
    Process: details?.pid,
    "MPI rank": details?.ranks && `${details.rank} of ${details.ranks}`,
    Host: details?.host,
    Processor: details?.processor,
    CPUs: details?.cpus,
    Memory: details?.memory && formatBytes(details.memory),
    System: details?.system,
  };
  fill(
    detailList,
    Object.entries(rows)
      .filter(([, value]) => value)
      .flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
    !details && el("dt", {}, "Known once it has connected."),
  );
  showMetrics();
}
