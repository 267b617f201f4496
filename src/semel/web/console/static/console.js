import "./deciding.js";
import "./editor.js";
import "./keys.js";
import { keepUpToDate } from "./live.js";
import { on, post, root, sentence, toast } from "./server.js";

async function logIn(form, secret, ifRefused) {
  const response = await post("/console/login", JSON.stringify({ secret }));
  if (response?.ok) return location.replace(form.dataset.onward);
  const problem = await response?.json().catch(() => null);
  const why = (response?.status === 401 && ifRefused) || problem?.detail || "the server did not answer";
  Object.assign(form.querySelector(".notice"), { textContent: sentence(why), hidden: false });
}

async function logInByLink(form) {
  const code = location.hash.slice(1);
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  // The link may have been opened before, in this very browser.
  const first = await fetch(`${root}/console/`, { redirect: "manual" });
  if (first.ok) location.replace(form.dataset.onward);
  else logIn(form, code, "that link has been used, or is too old. Log in with a token");
}

const login = document.getElementById("login");
if (login) {
  logInByLink(login);
  addEventListener("hashchange", () => logInByLink(login));
}

on("submit", "#login", (form, event) => {
  event.preventDefault();
  logIn(form, form.elements.secret.value);
});

on("click", "[data-log-out]", async () => {
  const response = await post("/console/logout", "{}");
  if (response?.ok || response?.status === 401) location.assign(`${root}/console/login`);
  else toast("You are still logged in. Reload the page and try again.");
});

on("click", "[data-theme-switch]", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("semel-theme", document.documentElement.dataset.theme);
});

on("click", "[data-copy]", async (button) => {
  getSelection().selectAllChildren(button.previousElementSibling);
  // The clipboard is there only on localhost and under HTTPS.
  const copied = await navigator.clipboard?.writeText(button.dataset.copy).then(() => true, () => false);
  toast(copied ? "Copied." : "Selected, for you to copy.");
});

on("click", "[data-keys]", () => document.getElementById("keys").showModal());
on("change", "[data-submit-on-change] :is(select, [type=checkbox])", (field) => field.form.requestSubmit());

if ("live" in document.body.dataset) keepUpToDate();
