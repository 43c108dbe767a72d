// SPDX-License-Identifier: MIT
import js from "@eslint/js";

const parsesHtml = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Text must stay text: use el() from web/dom.js.",
}));

export default [
  { ignores: ["build/", "build-*/"] },
  js.configs.recommended,
  {
    rules: {
      "no-undef": "off", // tsc knows the browser's names.
      "no-restricted-properties": ["error", ...parsesHtml],
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: "error",
      "max-len": ["error", 100],
      "max-lines": ["error", 600],
      "max-lines-per-function": ["error", 120],
    },
  },
];
