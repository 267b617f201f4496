// The server draws the form. This sends it the draft and the fields that differ from it.
import { changesIn } from "./fields.js";
import { on, parsed, post, sentence, toast } from "./server.js";

const TYPING_PAUSE_MS = 300;
let queue = Promise.resolve();
let typing;
let edits = 0;
let unpublished = false;
let redrawing = false;

const editor = () => document.getElementById("editor");
const place = (text) => (text ? text.split("-").map(Number) : []);

function request(more) {
  const { plan, version, draft } = editor().dataset;
  const changes = changesIn(editor()).map(({ path, reading, text }) => [path, reading, text]);
  const text = draft ? { draft, changes } : { source: document.getElementById("source").value };
  return JSON.stringify({ plan: plan || null, version: Number(version), ...text, ...more });
}

async function ask(more) {
  const response = await post("/console/editor", request(more));
  const page = parsed((await response?.text().catch(() => "")) ?? "");
  if (response?.ok) return page;
  toast(sentence(page.getElementById("detail")?.textContent ?? "the server did not answer"));
}

function markProblems() {
  const faulty = [...document.querySelectorAll(".problems li")].map((li) => `part-${li.dataset.at}`);
  for (const part of document.querySelectorAll("[id^=part-]")) {
    part.classList.toggle("faulty", faulty.includes(part.id));
  }
}

/** What is published is what the dry run saw, so its button waits for the next dry run. */
function noteEdit() {
  edits += 1;
  unpublished = true;
  clearTimeout(typing);
  document.querySelector("#dry-run [data-ask]")?.setAttribute("disabled", "");
}

async function dryRun() {
  const seen = edits;
  const page = await ask({ show: "dry-run" });
  if (!page || seen !== edits) return;
  document.getElementById("dry-run").replaceWith(page.getElementById("dry-run"));
  markProblems();
}

async function redraw(more) {
  const seen = edits;
  const page = await ask(more);
  if (!page) return;
  if (seen !== edits) return redraw(more); // typed meanwhile, and that must not be lost
  const focused = document.activeElement.id;
  const opened = [...editor().querySelectorAll("details[open] [id]:first-of-type")].map((f) => f.id);
  editor().replaceWith(page.getElementById("editor"));
  for (const id of more.move ? [] : opened) {
    document.getElementById(id)?.closest("details")?.setAttribute("open", "");
  }
  markProblems();
  const part = more.move && document.getElementById(`part-${editor().dataset.focus}`);
  const wanted = part && (part.querySelector(`[data-move=${more.move}].plain`) ?? part.querySelector("[data-path]"));
  (wanted || document.getElementById(focused))?.focus();
}

function redrawNext(more) {
  redrawing = true;
  editor().setAttribute("aria-busy", "true");
  queue = queue.then(() => redraw(more)).finally(() => {
    redrawing = false;
    editor().removeAttribute("aria-busy");
  });
}

function showLine(source, line) {
  const lines = source.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  source.focus();
  source.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
}

if (editor()) {
  markProblems();
  on("input", "#editor :is([data-path], #source)", (field) => {
    field.dataset.changed = "";
    noteEdit();
    if (/"(action|event)"]$/.test(field.dataset.path) && field.matches("select")) redrawNext({ show: "form" });
    else typing = setTimeout(() => (queue = queue.then(dryRun)), TYPING_PAUSE_MS);
  });
  on("click", "[data-move]", ({ dataset }) => {
    if (redrawing) return; // a button's place in the draft holds only until the next redraw
    noteEdit();
    redrawNext({ show: "form", move: dataset.move, at: place(dataset.at) });
  });
  on("click", "[data-show][aria-pressed=false]", ({ dataset }) => redrawNext({ show: dataset.show }));
  on("click", "[data-line]", ({ dataset }) => {
    const source = document.getElementById("source");
    if (source) showLine(source, Number(dataset.line));
    else document.getElementById(`part-${dataset.at}`)?.focus();
  });
  document.addEventListener("decided", () => (unpublished = false));
  addEventListener("beforeunload", (event) => unpublished && event.preventDefault());
}
