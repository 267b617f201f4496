import { on, root } from "./server.js";

let afterG = false;
// The rows as they stood when one last had the focus, as a decision takes that one away.
let last = { rows: [], at: -1 };

const allRows = () => [...document.querySelectorAll("[data-row]")];
const focusedRow = () => document.activeElement.closest("[data-row]");

on("focusin", "[data-row]", (row) => {
  const rows = allRows();
  last = { rows, at: rows.indexOf(row) };
});

function step(by) {
  const rows = allRows();
  const here = last.rows[last.at];
  const before = last.rows.slice(0, Math.max(last.at, 0)).findLast((row) => row.isConnected);
  const place = here?.isConnected ? rows.indexOf(here) + by : rows.indexOf(before) + (by > 0 ? 1 : 0);
  rows[Math.min(Math.max(place, 0), rows.length - 1)]?.querySelector("a, button")?.focus();
}

/** The list that the focus is in, or else the first that has what is asked for. */
function list(having) {
  const selector = `[data-selection]:has(${having})`;
  return document.activeElement.closest(selector) ?? document.querySelector(selector);
}

function decide(number) {
  const together = list("[data-select]:checked")?.querySelectorAll("[data-together]");
  (together ?? focusedRow()?.querySelectorAll(".acts [data-ask], .end [data-ask]"))?.[number - 1]?.click();
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  x: () => focusedRow()?.querySelector("[data-select]")?.click(),
  a: () => list("[data-select-all]")?.querySelector("[data-select-all]").click(),
  1: () => decide(1),
  2: () => decide(2),
  3: () => decide(3),
  "?": () => document.getElementById("keys")?.showModal(),
  "/": () => {
    const field = document.querySelector("[name=key]");
    if (field) field.select();
    else location.assign(`${root}/console/commands#key`);
  },
};

document.addEventListener("keydown", (event) => {
  // The focus may be outside an open dialog, as when its field was disabled while it was sending.
  const isTyping = event.target.closest("input:not([type=checkbox]), textarea, select");
  if (isTyping || document.querySelector("dialog[open]")) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const page = afterG && [...document.querySelectorAll("[data-go]")].find((a) => a.dataset.go === event.key);
  const wasAfterG = afterG;
  afterG = event.key === "g";
  if (page) page.click();
  else if (!wasAfterG && Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

if (location.hash === "#key") document.querySelector("[name=key]")?.focus();
