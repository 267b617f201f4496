// Keeps the page up to date: fetches it again, and changes only what differs, so that focus,
// selections and ticked boxes stay where they are.
import { parsed } from "./server.js";

const PAUSE_MS = 2000;
const HIDDEN_PAUSE_MS = 30_000; // enough for the count in the tab's title
const PATIENCE_MS = 15_000;

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // An element with an id is only ever itself: a ticked box must not pass to another command.
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const byId = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = child.id ? byId.get(child.id) : next && !next.id && next;
    const kept = twin && twin.nodeName === child.nodeName;
    if (kept) morph(twin, child);
    const placed = kept ? twin : child;
    if (placed === next) next = next.nextSibling;
    else old.insertBefore(placed, next);
    // White space beside a row that has gone would otherwise push every later row out of place.
    while (placed.nodeType === Node.TEXT_NODE && next?.nodeType === Node.TEXT_NODE) {
      const spare = next;
      next = next.nextSibling;
      spare.remove();
    }
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

let latest = 0;

export async function refresh() {
  if (document.getElementById("editor")) return;
  const mine = ++latest;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const options = { headers: { "X-Refresh": "1" }, signal };
  const response = await fetch(location.href, options).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  if (mine !== latest) return;
  document.getElementById("offline").hidden = text !== null;
  if (text === null) return;
  if (response.redirected) return location.reload(); // the login has ended
  const fresh = parsed(text);
  document.title = fresh.title;
  document.body.dataset.csrf = fresh.body.dataset.csrf;
  for (const id of ["nav", "main"]) morph(document.getElementById(id), fresh.getElementById(id));
  document.dispatchEvent(new Event("refreshed"));
}

export async function keepUpToDate() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  for (let took = 0; ; ) {
    // A slow server is asked less often.
    const pause = Math.max(document.hidden ? HIDDEN_PAUSE_MS : PAUSE_MS, Math.min(5 * took, 30_000));
    await new Promise((resolve) => setTimeout(resolve, pause));
    const began = performance.now();
    await refresh();
    took = performance.now() - began;
  }
}
