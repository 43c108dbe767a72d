// SPDX-License-Identifier: GPL-3.0-or-later
// The page of post -html and post -serve.
import { AddressView } from "post/viewer/page/addresses.js";
import { ChartView } from "post/viewer/page/chart.js";
import { CodeView } from "post/viewer/page/code.js";
import { data } from "post/viewer/page/data.js";
import { FilterBar, clearFilters } from "post/viewer/page/filters.js";
import { FlameView } from "post/viewer/page/flame.js";
import { startPage } from "post/viewer/page/frame.js";
import { FunctionsView } from "post/viewer/page/functions.js";
import { MemoryView } from "post/viewer/page/memory.js";
import { chosenFunction, heaviestMatch } from "post/viewer/page/model.js";
import { choice, choose } from "post/viewer/page/state.js";
import { SummaryView } from "post/viewer/page/summary.js";
import { Timeline } from "post/viewer/page/timeline.js";
import { TreeView } from "post/viewer/page/trees.js";

const hasStacks = data.tree.parents.length > 1;
const hasMissCurve = Boolean(data.models?.missCurve?.length && data.models.workingSet?.length);
const timeline = new Timeline();
const tabs = [
  { id: "summary", label: "Summary", make: () => new SummaryView(), shown: true },
  { id: "flame", label: "Flame graph", make: () => new FlameView(), shown: hasStacks },
  { id: "top-down", label: "Top-down", make: () => new TreeView(false), shown: hasStacks },
  { id: "bottom-up", label: "Bottom-up", make: () => new TreeView(true), shown: hasStacks },
  { id: "functions", label: "Functions", make: () => new FunctionsView(), shown: hasStacks },
  { id: "code", label: "Code", make: () => new CodeView(), shown: hasStacks },
  { id: "chart", label: "Call chart", make: () => new ChartView(), shown: data.traced },
  { id: "addresses", label: "Addresses", make: () => new AddressView(), shown: data.hasAddresses },
  { id: "memory", label: "Memory", make: () => new MemoryView(), shown: hasMissCurve },
];

startPage({
  title: data.command || data.file,
  subtitle: data.command && data.file,
  tabs: tabs.filter(({ shown }) => shown),
  parts: hasStacks ? [timeline, new FilterBar(timeline.legend)] : [timeline],
  onSearch: () => {
    const view = choice("view") === "code" ? "code" : "functions";
    if (heaviestMatch()) choose({ view, function: heaviestMatch(), address: undefined });
  },
  shortcuts: [
    { key: "n N", help: "In the call chart: the next or the previous call that matches" },
    ...(data.findsWriters ? [{ key: "w", help: "From an instruction to the previous write" }] : []),
    { key: "+ -", help: "Zoom a chart; narrow or widen the timeline's range" },
    { key: "c", help: "Open the chosen function's code", run: () => choose({ view: "code" }) },
    {
      key: "f",
      help: "Focus on the chosen function",
      run: () => choose({ focus: chosenFunction(), module: undefined, zoom: undefined }),
    },
    { key: "Escape", help: "Clear the filters, search and zoom", run: clearFilters },
  ],
});
