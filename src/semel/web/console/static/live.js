// Keeps the page up to date: fetches it again, and changes only what differs, so that focus,
// selections and ticked boxes stay where they are.
import { parsed } from "./server.js";

const PAUSE_MS = 2000;
const HIDDEN_PAUSE_MS = 30_000; // enough for the count in the tab's title
const SILENCE_MS = 2500; // after which the page says that it may be out of date, and waits on
const PATIENCE_MS = 10_000;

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
  // Elements with ids are matched by id, so that a ticked box never passes to another command.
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

/** Whether the server answered. */
export async function refresh() {
  if (document.getElementById("editor")) return true;
  const mine = ++latest;
  const offline = document.getElementById("offline");
  const silence = setTimeout(() => mine === latest && (offline.hidden = false), SILENCE_MS);
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options).catch(() => null);
  const text = response?.status < 500 ? await response.text().catch(() => null) : null;
  clearTimeout(silence);
  if (mine !== latest) return text !== null;
  offline.hidden = text !== null;
  if (text === null) return false;
  const fresh = parsed(text);
  // The login has ended, or another has taken its place. What is being typed is not thrown away.
  if (fresh.body.dataset.csrf !== document.body.dataset.csrf) {
    if (!document.querySelector("dialog[open]")) location.reload();
    return true;
  }
  document.title = fresh.title;
  for (const id of ["nav", "zone", "main"]) morph(document.getElementById(id), fresh.getElementById(id));
  document.dispatchEvent(new Event("refreshed"));
  return true;
}

export async function keepUpToDate() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  addEventListener("storage", refresh); // another tab has logged in or out
  for (let took = [0, 0]; ; ) {
    // A slow server is asked less often, but one that has hung and come back is not slow.
    const pause = Math.max(document.hidden ? HIDDEN_PAUSE_MS : PAUSE_MS, Math.min(5 * Math.min(...took), 30_000));
    await new Promise((resolve) => setTimeout(resolve, pause));
    const began = performance.now();
    took = (await refresh()) ? [performance.now() - began, took[0]] : [0, 0];
  }
}
