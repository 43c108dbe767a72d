// SPDX-License-Identifier: GPL-3.0-or-later
// What the user has chosen. It lives in the address, so bookmarks and the Back button work.

const SETTLE_MS = 150;
let values = new URLSearchParams(location.hash.slice(1));
const changes = new EventTarget();
let pendingWrite = 0;

/** @typedef {Record<string, string | number | undefined>} Choices Undefined removes one. */

/** @param {string} name */
export function choice(name) {
  return values.get(name) ?? "";
}

/**
 * @param {string} name
 * @returns {number | undefined}
 */
export function numberChoice(name) {
  const number = Number.parseFloat(choice(name));
  return Number.isFinite(number) ? number : undefined;
}

/** @param {string} name */
export function listChoice(name) {
  return choice(name).split(".").filter(Boolean).map(Number);
}

/** @param {Choices} choices */
function merged(choices) {
  const result = new URLSearchParams(values);
  for (const [name, value] of Object.entries(choices)) {
    if (value === undefined || value === "") result.delete(name);
    else result.set(name, String(value));
  }
  return result;
}

/** @param {Choices} choices */
export function linkTo(choices) {
  return `#${merged(choices)}`;
}

function writeAddress() {
  clearTimeout(pendingWrite);
  history.replaceState(null, "", `#${values}`);
}

/** @param {Choices} choices A step that Back undoes. */
export function choose(choices) {
  writeAddress();
  values = merged(choices);
  history.pushState(null, "", `#${values}`);
  changes.dispatchEvent(new Event("change"));
}

/** @param {Choices} choices One of many small steps, as in typing or zooming. */
export function adjust(choices) {
  values = merged(choices);
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(writeAddress, SETTLE_MS);
  changes.dispatchEvent(new Event("change"));
}

/** @param {() => void} listener */
export function onChoice(listener) {
  changes.addEventListener("change", listener);
}

addEventListener("popstate", () => {
  clearTimeout(pendingWrite);
  values = new URLSearchParams(location.hash.slice(1));
  changes.dispatchEvent(new Event("change"));
});
