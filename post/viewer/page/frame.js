// SPDX-License-Identifier: GPL-3.0-or-later
// What surrounds the views: tabs, search, keys and errors.
import { el, fill, hideTooltip, isTyping } from "web/dom.js";
import { onThemeChange, themeButton, toggleTheme } from "web/theme.js";
import { SERVER_LOST, server } from "post/viewer/page/data.js";
import { adjust, choice, choose, linkTo, onChoice } from "post/viewer/page/state.js";

/**
 * @typedef {{root: HTMLElement, update: () => void, onSearch?: () => void}} Part
 * @typedef {{id: string, label: string, make: () => Part, made?: Part}} Tab
 * @typedef {{key: string, help: string, run?: () => void}} Shortcut
 */

/** @param {Shortcut[]} shortcuts */
function helpDialog(shortcuts) {
  const dialog = el(
    "dialog",
    { class: "card", onclick: () => dialog.close() },
    el("h2", {}, "Keys"),
    el(
      "dl",
      {},
      shortcuts.flatMap(({ key, help }) => [el("dt", {}, el("kbd", {}, key)), el("dd", {}, help)]),
    ),
  );
  return dialog;
}

function errorLine() {
  const line = el("p", { class: "notice error", role: "alert", hidden: true });
  const show = (text = server.isLost ? SERVER_LOST : "") => {
    line.textContent = text;
    line.hidden = !text;
  };
  addEventListener("unhandledrejection", ({ reason }) => show(String(reason)));
  addEventListener("answer", () => show());
  onChoice(() => show());
  return line;
}

/**
 * Builds the page and keeps it up to date.
 * @param {object} page
 * @param {string} page.title
 * @param {string} page.subtitle
 * @param {Tab[]} page.tabs
 * @param {Part[]} page.parts What lies above the tabs.
 * @param {Shortcut[]} page.shortcuts
 * @param {() => void} [page.onSearch] Enter in the search box, where the view has no use for it.
 */
export function startPage({ title, subtitle, tabs, parts, shortcuts, onSearch }) {
  const nav = el("nav");
  const main = el("main");
  const search = el("input", {
    id: "search",
    type: "search",
    placeholder: "Search functions",
    "aria-label": "Search functions",
    oninput: () => adjust({ search: search.value }),
    onkeydown: (event) => {
      if (event.key !== "Enter") return;
      const { made } = currentTab();
      if (made?.onSearch) made.onSearch();
      else onSearch?.();
      focusView();
    },
  });
  const currentTab = () => tabs.find(({ id }) => id === choice("view")) ?? tabs[0];
  const focusView = () =>
    /** @type {HTMLElement | null} */ (main.querySelector("[tabindex='0']:not([hidden])"))?.focus();
  /** @type {Shortcut[]} */
  const keys = [
    { key: `1 to ${tabs.length}`, help: "Switch the view" },
    { key: "/", help: "Search; Enter then goes to a match", run: () => search.select() },
    { key: "Tab", help: "Move between the parts of the page" },
    { key: "Arrows", help: "Move through frames and rows; open and close them; pan" },
    { key: "Enter", help: "Zoom into a frame; open a row's code; follow a call or jump" },
    ...shortcuts,
    { key: "t", help: "Light or dark", run: toggleTheme },
    { key: "?", help: "This list", run: () => help.showModal() },
  ];
  const help = helpDialog(keys);

  const update = () => {
    const tab = currentTab();
    const view = (tab.made ??= tab.make());
    hideTooltip();
    fill(
      nav,
      tabs.map(({ id, label }) =>
        el("a", { href: linkTo({ view: id }), "aria-current": id === tab.id && "page" }, label),
      ),
    );
    if (search.value !== choice("search")) search.value = choice("search");
    const isNew = view.root.parentNode !== main;
    if (isNew) fill(main, view.root);
    for (const part of [...parts, view]) part.update();
    if (isNew) setTimeout(() => document.activeElement?.matches("input") || focusView());
  };
  addEventListener("keydown", (event) => {
    const tab = tabs[Number(event.key) - 1];
    const run = tab
      ? () => choose({ view: tab.id })
      : keys.find(({ key }) => key === event.key)?.run;
    if (isTyping(event) || help.open || !run) return;
    event.preventDefault();
    run();
  });
  fill(
    document.body,
    el(
      "header",
      { class: "bar" },
      el("h1", { title }, title),
      el("span", { class: "muted" }, subtitle),
      el("span", { class: "spacer" }),
      search,
      themeButton(),
      el("button", { onclick: () => help.showModal(), title: "Keys" }, "?"),
    ),
    errorLine(),
    parts.map((part) => part.root),
    nav,
    main,
    help,
  );
  onChoice(update);
  onThemeChange(update);
  update();
}
