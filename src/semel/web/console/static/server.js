export const root = document.body.dataset.root;

const PATIENCE_MS = 30_000;

/** The response, or null if none came. */
export function post(path, body, method = "POST") {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": document.body.dataset.csrf };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  return fetch(root + path, { method, headers, body, signal }).catch(() => null);
}

export function parsed(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

/** Why one of the console's own routes did not answer as asked. */
export async function refusalIn(response) {
  const page = parsed((await response?.text().catch(() => "")) ?? "");
  return sentence(page.getElementById("detail")?.textContent ?? "the server did not answer");
}

let fading;

export function toast(text) {
  const box = document.getElementById("toast");
  box.textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => box.replaceChildren(), 6000);
}

/** One listener for the whole page, so that it holds for elements that come later. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}
