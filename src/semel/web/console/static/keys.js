import { root } from "./server.js";

let afterG = false;

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const here = rows.indexOf(document.activeElement.closest("[data-row]"));
  const row = rows[here < 0 ? 0 : here + by];
  row?.querySelector("a, button")?.focus();
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  x: () => document.activeElement.closest("[data-row]")?.querySelector("[data-select]")?.click(),
  "?": () => document.getElementById("keys")?.showModal(),
  "/": () => {
    const field = document.querySelector("[name=key]");
    if (field) field.select();
    else location.assign(`${root}/console/commands#key`);
  },
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input:not([type=checkbox]), textarea, select, dialog[open]");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const page = afterG && [...document.querySelectorAll("[data-go]")].find((a) => a.dataset.go === event.key);
  afterG = event.key === "g";
  if (page) page.click();
  else if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

if (location.hash === "#key") document.querySelector("[name=key]")?.focus();
