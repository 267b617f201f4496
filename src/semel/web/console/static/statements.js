// Sends a statement's files for a report, and the very same bytes again to apply it. See uploads.py.
import { refresh } from "./live.js";
import { on, refusalIn, root } from "./server.js";

const ROOM_FOR_OPTIONS = 200_000;
const report = document.getElementById("report");
let shown; // the options and the bytes that gave the report on the page, and its digest
let busy = false;

function complain(form, text) {
  Object.assign(form.querySelector(".notice"), { textContent: text, hidden: !text });
  if (text) form.querySelector("details")?.setAttribute("open", "");
}

function typedIn(form) {
  const typed = [...new FormData(form)].filter(([, value]) => typeof value === "string" && value.trim());
  return Object.fromEntries(typed.map(([name, value]) => [name, value.trim()]));
}

/** It has no time limit, as a large ledger takes a while to go through. */
async function send(form, options, contents, ifUnanswered) {
  const headers = { "Content-Type": "application/octet-stream", "X-CSRF-Token": document.body.dataset.csrf };
  const body = new Blob([JSON.stringify(options), "\n", ...contents]);
  const response = await fetch(`${root}/console/statements`, { method: "POST", headers, body }).catch(() => null);
  const answer = response?.ok && (await response.json().catch(() => null));
  if (!answer) return complain(form, response?.status >= 400 && response.status < 500 ? await refusalIn(response) : ifUnanswered);
  shown = { options, contents, seen: answer.seen };
  report.innerHTML = answer.html;
  report.hidden = false;
  report.focus({ preventScroll: true });
  report.scrollIntoView();
  refresh();
}

/** Both forms are frozen meanwhile, so that a report is never shown beside other options. */
async function working(form, event, work) {
  event.preventDefault();
  if (busy) return;
  const [button, upload] = [form.querySelector("button"), document.getElementById("upload")];
  const label = button.textContent;
  complain(form, "");
  busy = upload.inert = button.disabled = true;
  button.textContent = "Going through the ledger…";
  await work();
  busy = upload.inert = button.disabled = false;
  button.textContent = label;
}

async function read(form) {
  report.hidden = true;
  const files = [...form.elements.files.files];
  const most = Number(form.dataset.mostBytes);
  if (files.reduce((sum, file) => sum + file.size, ROOM_FOR_OPTIONS) > most) {
    return complain(form, `The console takes up to ${most / 2 ** 20} MiB at once. Give these files to semel settle.`);
  }
  const contents = await Promise.all(files.map((file) => file.arrayBuffer())).catch(() => null);
  if (!contents) return complain(form, "A file has changed or gone since you chose it. Choose it again.");
  const listed = files.map(({ name }, n) => ({ name, size: contents[n].byteLength }));
  await send(form, { ...typedIn(form), files: listed }, contents, "The server did not answer. Nothing was settled.");
}

function apply(form) {
  const { note, retry, ...options } = shown.options; // those two were chosen for an earlier report
  const unsure = "No answer came, so it may have been applied in whole or in part. Pressing again is safe.";
  return send(form, { ...options, ...typedIn(form), seen: shown.seen }, shown.contents, unsure);
}

on("submit", "#upload form", (form, event) => working(form, event, () => read(form)));
on("submit", "#report form", (form, event) => working(form, event, () => apply(form)));
on("input", "#upload form", () => (report.hidden = true));
// Enter in the note must not settle anything.
on("keydown", "#report input", (_, event) => event.key === "Enter" && event.preventDefault());
