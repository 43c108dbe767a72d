// SPDX-License-Identifier: MIT
// Light and dark. The page follows the system until the user chooses.
import { el } from "web/dom.js";

const STORAGE_KEY = "pitrace-theme";
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();

/** @returns {Storage | undefined} Browsers deny storage to some pages. */
function storage() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

/** @param {string | null} [choice] */
function apply(choice = storage()?.getItem(STORAGE_KEY)) {
  root.dataset.theme = choice ?? (systemIsDark.matches ? "dark" : "light");
  changes.dispatchEvent(new Event("change"));
}

export function isDark() {
  return root.dataset.theme === "dark";
}

export function toggleTheme() {
  const choice = isDark() ? "light" : "dark";
  storage()?.setItem(STORAGE_KEY, choice);
  apply(choice);
}

/** @param {() => void} listener Redraws canvases, which do not follow the style sheet. */
export function onThemeChange(listener) {
  changes.addEventListener("change", listener);
}

/** @param {string} name A variable of the style sheet, without its dashes, such as "accent". */
export function themeValue(name) {
  return getComputedStyle(root).getPropertyValue(`--${name}`).trim();
}

export function themeButton() {
  const button = el("button", { id: "theme", title: "Switch the colours", onclick: toggleTheme });
  const label = () => (button.textContent = isDark() ? "Light" : "Dark");
  label();
  onThemeChange(label);
  return button;
}

systemIsDark.addEventListener("change", () => apply());
apply();
