import "./deciding.js";
import "./editor.js";
import "./keys.js";
import "./search.js";
import "./statements.js";
import { keepUpToDate, refresh } from "./live.js";
import { on, post, root, sentence, toast } from "./server.js";
import { zoneIsNews } from "./zone.js";

const tellOtherTabs = () => localStorage.setItem("semel-login", Date.now());

/** Goes on to the next page, or returns the response that refused the login. */
async function logIn(form, secret) {
  const response = await post("/console/login", JSON.stringify({ secret }));
  if (!response?.ok) return response ?? {};
  tellOtherTabs();
  location.replace(form.dataset.onward);
}

async function sayWhy(form, response, why) {
  why ??= (await response.json?.().catch(() => null))?.detail ?? "the server did not answer";
  Object.assign(form.querySelector(".notice"), { textContent: sentence(why), hidden: false });
}

async function logInByLink(form) {
  const code = location.hash.slice(1);
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  const refusal = await logIn(form, code);
  if (refusal?.status !== 401) return refusal && sayWhy(form, refusal);
  const spent = "That link has been used, or is too old.";
  const first = await fetch(`${root}/console/`, { redirect: "manual" }).catch(() => null);
  if (!first?.ok) return sayWhy(form, refusal, `${spent} Log in with a token`);
  sessionStorage.setItem("semel-toast", `${spent} You are logged in as before.`);
  location.replace(form.dataset.onward);
}

const news = sessionStorage.getItem("semel-toast");
sessionStorage.removeItem("semel-toast");
if (news) toast(news);

const login = document.getElementById("login");
if (login) {
  logInByLink(login);
  addEventListener("hashchange", () => logInByLink(login));
}

on("submit", "#login", async (form, event) => {
  event.preventDefault();
  const refusal = await logIn(form, form.elements.secret.value);
  if (refusal) sayWhy(form, refusal);
});

on("click", "[data-log-out]", async () => {
  const response = await post("/console/logout", "{}");
  tellOtherTabs();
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

// On a phone, the bar of pages scrolls sideways.
const here = document.querySelector("#nav [aria-current]");
if (here) here.parentElement.scrollLeft = here.offsetLeft - innerWidth / 2;

if ("live" in document.body.dataset) {
  keepUpToDate();
  if (zoneIsNews) refresh();
}
