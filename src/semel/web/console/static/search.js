// Filters, and finding the way back to a search.
import { on, root } from "./server.js";

on("change", "[data-submit-on-change] :is(select, [type=checkbox])", (field) => field.form.requestSubmit());

// Going back may bring a page as it was left, with a filter chosen that it does not apply.
addEventListener("pageshow", ({ persisted }) => {
  for (const form of persisted ? document.querySelectorAll("[data-submit-on-change]") : []) form.reset();
});

if (document.getElementById("search")) sessionStorage.setItem("semel-search", location.search);
const crumb = document.getElementById("to-search");
if (crumb && document.referrer.startsWith(`${location.origin}${root}/console/commands`)) {
  crumb.search = sessionStorage.getItem("semel-search") ?? "";
}

// A token matches only one command, so a search for one goes on by itself until it is found.
const further = document.querySelector("[data-follow]");
if (further) location.replace(further.href);
