// SPDX-License-Identifier: MIT
// Building pages without parsing HTML, so that users' text stays text.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {string | number | boolean | null | undefined | ((event: any) => void)} Attribute */

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  return children
    .flat()
    .filter((child) => child !== false && child !== null && child !== undefined)
    .map((child) => (child instanceof Node ? child : String(child)));
}

/**
 * Makes an element. An attribute `onNAME` is a listener; one that is false or missing is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Attribute>} [attributes]
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === false || value === null || value === undefined) continue;
    // The content security policy refuses the attribute, and allows the property.
    else if (name === "style") element.style.cssText = String(value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Replaces what an element holds.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** @returns {any} The `json` of the command's `struct page`. */
export function pageData() {
  return JSON.parse(document.getElementById("page-data")?.textContent ?? "null");
}

/**
 * Asks the page's own server, and throws its message when it refuses.
 * @param {string} route
 * @param {Record<string, string | number>} [query]
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
export async function fetchJson(route, query = {}, options = {}) {
  const pairs = Object.entries(query).map(([name, value]) => [name, String(value)]);
  const response = await fetch(`${route}?${new URLSearchParams(pairs)}`, options);
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/**
 * Whether a key belongs to a form field or the browser rather than to the page's shortcuts.
 * @param {KeyboardEvent} event
 */
export function isTyping(event) {
  const inField = event.target instanceof Element && event.target.matches("input, select");
  return inField || event.ctrlKey || event.metaKey || event.altKey;
}

const tooltip = el("div", { class: "tooltip", role: "tooltip", hidden: true });

/**
 * Shows lines beside the pointer, the first one in bold.
 * @param {{clientX: number, clientY: number}} pointer
 * @param {Child[]} lines
 */
export function showTooltip(pointer, lines) {
  const [title, ...rest] = nodes(lines);
  const margin = 14;
  fill(
    tooltip,
    el("strong", {}, title),
    rest.map((line) => el("div", {}, line)),
  );
  document.body.append(tooltip);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const below = pointer.clientY + margin;
  const top = below + height < innerHeight ? below : pointer.clientY - margin - height;
  const left = Math.min(pointer.clientX + margin, innerWidth - width - margin);
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${Math.max(0, top)}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
