// Selecting rows. A tick keeps the decisions as they were offered then, whatever a refresh brings.
import { on } from "./server.js";

const asTicked = new WeakMap();

export function tick(box, ticked) {
  box.checked = ticked;
  const buttons = box.closest("[data-row]").querySelectorAll(".acts [data-ask]");
  asTicked.set(box, [...buttons].map((button) => ({ ...button.dataset, box })));
}

function ticked(section) {
  return [...section.querySelectorAll("[data-select]:checked")];
}

export function tickedOffers(section) {
  return ticked(section).flatMap((box) => asTicked.get(box) ?? []);
}

function countTicks() {
  for (const all of document.querySelectorAll("[data-select-all]")) {
    const section = all.closest("[data-selection]");
    const count = ticked(section).length;
    all.checked = count === section.querySelectorAll("[data-select]").length;
    all.indeterminate = count > 0 && !all.checked;
    section.querySelector("[data-selected]").textContent = `${count} selected`;
  }
}

on("change", "[data-select]", (box) => {
  tick(box, box.checked);
  countTicks();
});
on("change", "[data-select-all]", (all) => {
  const boxes = all.closest("[data-selection]").querySelectorAll("[data-select]");
  for (const box of boxes) if (box.checked !== all.checked) tick(box, all.checked);
  countTicks();
});
document.addEventListener("refreshed", countTicks);
