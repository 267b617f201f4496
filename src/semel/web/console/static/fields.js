// The fields that the server draws from a schema. Only those that were changed are sent back.
import { on } from "./server.js";

/** A list keeps its order, and what is chosen later goes at its end. */
function keepOrder(select) {
  const chosen = [...select.selectedOptions].map((option) => option.value);
  const kept = JSON.parse(select.dataset.order).filter((value) => chosen.includes(value));
  select.dataset.order = JSON.stringify([...kept, ...chosen.filter((value) => !kept.includes(value))]);
}

function textOf(field) {
  if (!field.multiple) return field.value;
  const chosen = JSON.parse(field.dataset.order);
  return chosen.length ? `[${chosen.join(",")}]` : "";
}

export function changesIn(part) {
  return [...part.querySelectorAll("[data-path][data-changed]")].map((field) => ({
    path: JSON.parse(field.dataset.path),
    reading: field.dataset.reading,
    text: textOf(field),
  }));
}

on("input", "[data-path]", (field) => {
  field.dataset.changed = "";
  if (field.multiple) keepOrder(field);
});
