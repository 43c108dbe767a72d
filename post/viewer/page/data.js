// SPDX-License-Identifier: GPL-3.0-or-later
// What post wrote into the page, and what it serves on demand. Lists of tuples are flat.
import { fetchJson, pageData } from "web/dom.js";
import { formatBytes, formatCount, formatDuration, formatInteger } from "web/format.js";
import { choice } from "post/viewer/page/state.js";

/**
 * @typedef {object} Func
 * @property {string} name
 * @property {string} [signature] When it says more than the name.
 * @property {number} module
 * @property {boolean} [kernel]
 * @property {boolean} [inlined] Its code is part of that of its callers.
 * @property {boolean} [generated] Its code is in no file.
 * @property {number} [calls] In the whole trace.
 *
 * @typedef {{pid: number, tid: number, process: string, name: string}} Thread
 * @typedef {{thread: number, state: string, cpu: number}} Track What a weight is filed under.
 * @typedef {{thread: number, at: number, kind: string, text: string, color: number}} Moment
 * @typedef {{name: string, unit: string, thread: number, points: number[]}} Counter
 *   Points: at, least, most.
 *
 * @typedef {object} CodeRow
 * @property {string} address
 * @property {string} text
 * @property {number} [file]
 * @property {number} [line]
 * @property {string} [inlined] The function that it was inlined from.
 * @property {number[]} [within] The inlined functions that hold it.
 * @property {[file: number, line: number][]} [outer] Where those were called, outermost first.
 * @property {number[]} [costs] For each of the models' measures.
 * @property {number} [own] An index into the series, as is the next.
 * @property {number} [taken]
 * @property {string} [note] Why it is costly.
 * @property {boolean} [conditional]
 * @property {number} [target] The row that it jumps to.
 * @property {number[]} [callees]
 * @property {number[]} [called] The weight of each from here, in the whole trace.
 *
 * @typedef {object} Code
 * @property {CodeRow[]} rows
 * @property {{path: string, lines: [number, string][]}[]} files
 * @property {number[][]} series Slice, track, weight.
 * @property {boolean} sliced If not, every slice is 0 and stands for the whole trace.
 *
 * @typedef {object} Span A part of the axis, in which one instruction in `grain` was looked at.
 * @property {number} from
 * @property {number} to
 * @property {number} grain
 *
 * @typedef {Span & {rows: number[][]}} Calls
 *   For each depth: distance from the last box, length, function. Depth 0 holds threads.
 *   A negative function marks a box of several calls.
 * @typedef {{name: string, thread: number, rowBytes: number, rows: string[]}} Band
 * @typedef {Span & {bands: Band[], points: number[], hiddenBands: number}} Addresses
 *   Points: distance from the last one, row, thread * 2 + whether it is a write.
 *
 * @typedef {[address: string, func: number, offset: number, text: string, line: string,
 *   inModule: string]} Site
 * @typedef {[write: boolean, size: number, address: string, place: string]} Access
 * @typedef {object} Steps
 * @property {number} from
 * @property {number} to
 * @property {Site[]} sites
 * @property {Access[]} accesses
 * @property {(number | number[])[]} steps A site, or a site and its accesses.
 * @property {[position: number, thread: number][]} threads Where each takes over.
 * @property {[position: number, text: string][]} notes Events, before that instruction.
 * @property {[position: number, site: Site, signal: string][]} faults Those that did not complete.
 *
 * @typedef {object} Crash The optional ones are known of a fault.
 * @property {number} thread
 * @property {number} at How many instructions came before it.
 * @property {string} signal
 * @property {number[]} stack Innermost first.
 * @property {string} [data] The address that it touched.
 * @property {number} [function]
 * @property {string} [address] In that function's module.
 * @property {string} [instruction]
 * @property {string} [line]
 * @property {string} [source]
 * @property {string} [origin] What post -crash says of where the bad address came from.
 *
 * @typedef {{registers: [name: string, value: string][], data: string[]}} Values
 *   The registers before an instruction, and the data of each access, in hex.
 * @typedef {{at?: number, byKernel?: boolean, raced?: boolean, doubted?: boolean}} Writer
 *
 * @typedef {object} Models docs/analyses.md describes the rows.
 * @property {string[]} measures Empty where its model did not run.
 * @property {Record<number, number[]>} costs For each function, its own by each measure.
 * @property {{func: number, title: string, percent: number, evidence: string, advice: string,
 *   file?: string, line?: number, source?: string}[]} [findings]
 * @property {{func: number, calls: number, median: number, p99: number,
 *   histogram: {from: number, to: number, count: number}[],
 *   slowest: {position: number, span: number, instructions: number}[]}[]} calls
 * @property {{size: number, misses: number}[]} [missCurve]
 * @property {{position: number, bytes: number}[]} [workingSet]
 *
 * @typedef {object} Data
 * @property {string} file
 * @property {string} command
 * @property {boolean} served
 * @property {string} unit Of weights: "instructions", "nanoseconds" or an event's name.
 * @property {boolean} traced The axis counts instructions, not nanoseconds.
 * @property {boolean} hasAddresses
 * @property {[string, string][]} facts
 * @property {[string, number, string][]} totals Label, value, unit.
 * @property {string[]} missing
 * @property {number} from
 * @property {number} to
 * @property {number} sliceWidth
 * @property {number[][]} slices Node, track, weight.
 * @property {{name: string, path: string, weight: number}[]} modules Module 0 stands for none.
 * @property {Func[]} functions
 * @property {Thread[]} threads
 * @property {Track[]} tracks
 * @property {{parents: number[], functions: number[]}} tree Node 0 is the root.
 * @property {Moment[]} moments
 * @property {Counter[]} counters
 * @property {Record<number, Code>} code
 * @property {Calls[]} calls The finest first, as with addresses.
 * @property {Addresses[]} addresses
 * @property {Steps} [steps]
 * @property {boolean} [findsWriters] The server answers with a Writer.
 * @property {boolean} [hasValues] The server answers with Values.
 * @property {Crash} [crash]
 * @property {Models} [models]
 * @property {string} [otherFile] In a comparison, where tracks 0 and 1 are the two traces.
 */

/** @type {Data} */
export const data = pageData();

/** The index of the models' measure that weighs the views in place of instructions, or -1. */
export function measure() {
  return choice("weigh") ? (data.models?.measures.indexOf(choice("weigh")) ?? -1) : -1;
}

/** @param {number} weight */
export function formatWeight(weight, unit = data.unit) {
  if (unit === "nanoseconds") return formatDuration(weight);
  return Math.abs(weight) < 1e10 ? formatInteger(Math.round(weight)) : formatCount(weight);
}

/** @param {number} weight */
export function describeWeight(weight, unit = measure() < 0 ? data.unit : choice("weigh")) {
  return formatWeight(weight) + (unit === "nanoseconds" ? "" : ` ${unit}`);
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function formatCounter(value, unit) {
  return unit.startsWith("B") ? formatBytes(value) + unit.slice(1) : formatCount(value) + unit;
}

/** @param {number} at A place on the axis. */
export function formatPlace(at) {
  return data.traced ? formatInteger(at) : formatDuration(at);
}

/** @param {number} thread */
export function threadLabel(thread) {
  const { name, process, tid } = data.threads[thread];
  return `${name || process} ${tid}`;
}

/** @param {number} id */
export function moduleName(id) {
  return data.modules[data.functions[id].module].name;
}

export const SERVER_LOST = "post -serve does not answer. Start it again, and open its new address.";
export const server = { isLost: false };

/**
 * Asks post -serve. The answer is undefined when it has stopped, and the page then says so.
 * @param {string} route
 * @param {Record<string, string | number>} query
 */
export async function ask(route, query) {
  let answer;
  try {
    answer = await fetchJson(route, query);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
  }
  server.isLost = answer === undefined;
  dispatchEvent(new Event("answer"));
  return answer;
}

/**
 * @param {number} id
 * @returns {Promise<Code | undefined>}
 */
export async function loadCode(id) {
  if (data.served) data.code[id] ??= await ask("code", { function: id });
  return data.code[id];
}

/**
 * Keeps the best window for the part of the axis in view, with one request under way at most.
 * @template {{from: number, to: number}} Held
 */
export class WindowSource {
  /**
   * @param {string} route
   * @param {Held[]} embedded
   * @param {() => void} onArrival
   */
  constructor(route, embedded, onArrival) {
    this.route = route;
    this.embedded = embedded;
    this.onArrival = onArrival;
    /** @type {Held | undefined} */
    this.fetched = undefined;
    this.asked = "";
    this.busy = false;
  }

  /**
   * The finest window at hand that holds the range.
   * @param {number} from
   * @param {number} to
   */
  best(from, to) {
    return [this.fetched, ...this.embedded].find((w) => w && w.from <= from && to <= w.to);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  async request(from, to) {
    const query = { from: Math.max(from, data.from), to: Math.min(to, data.to) };
    const key = JSON.stringify(query);
    if (!data.served || this.busy || key === this.asked) return;
    this.asked = key;
    this.busy = true;
    try {
      this.fetched = (await ask(this.route, query)) ?? this.fetched;
    } finally {
      this.busy = false;
    }
    this.onArrival();
  }
}
