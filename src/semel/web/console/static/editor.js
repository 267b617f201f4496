// The server draws the form from the plan's YAML. This sends it that text and the changed fields.
import { changesIn } from "./fields.js";
import { on, parsed, post, refusalIn, root, toast } from "./server.js";

const TYPING_PAUSE_MS = 300;
const RETRY_MS = 2000;
const MOST_UNDOS = 100;
const KEPT_AS = `semel-draft ${root} ${new URLSearchParams(location.search).get("plan") ?? ""}`;
const steps = { undo: [], redo: [] };
let queue = Promise.resolve();
let timer;
let edits = 0;
let redraws = 0; // that are waiting or under way
let present; // the draft after the latest edit
let typedIn; // the field of that edit, as all that is typed there is undone at once
let unpublished = false;

const byId = (id) => document.getElementById(id);
const place = (text) => (text ? text.split("-").map(Number) : []);

function draft() {
  const { plan, version, source, spare } = byId("editor").dataset;
  const changes = changesIn(byId("editor")).map(({ path, reading, text }) => [path, reading, text]);
  const tab = source === undefined ? "yaml" : "form";
  return { plan: plan || null, version: Number(version), source: source ?? byId("source").value, spare, changes, tab };
}

/** The draft outlasts a reload, and so a new login. */
function keep() {
  present = draft();
  if (unpublished) sessionStorage.setItem(KEPT_AS, JSON.stringify(present));
  for (const name of ["undo", "redo"]) byId(name).disabled = !steps[name].length;
}

function reload() {
  unpublished = false;
  location.reload();
}

function trouble(text) {
  Object.assign(byId("trouble"), { hidden: !text }).firstElementChild.textContent = text;
}

/** The page, or nothing. If no answer came, `again` is called in a while. */
async function ask(request, again) {
  const response = await post("/console/editor", JSON.stringify(request));
  const text = response?.ok && (await response.text().catch(() => ""));
  byId("log-in-again").hidden = response?.status !== 401;
  trouble("");
  if (text) return parsed(text);
  if (response?.status === 403) reload(); // another login has taken this one's place
  else if (response?.status === 401) trouble("Your login has ended. This tab keeps the draft.");
  else if (response?.status < 500 && !response.ok) trouble(await refusalIn(response));
  else {
    trouble("The server is not answering. This tab keeps the draft, and goes on trying.");
    clearTimeout(timer);
    timer = setTimeout(again, RETRY_MS);
  }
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
  clearTimeout(timer);
  document.querySelector("#dry-run [data-ask]")?.setAttribute("disabled", "");
}

function remember(before) {
  steps.undo = [...steps.undo, before].slice(-MOST_UNDOS);
  steps.redo = [];
}

function dryRun() {
  queue = queue.then(async () => {
    const seen = edits;
    const page = await ask({ ...draft(), show: "dry-run" }, dryRun);
    if (!page || seen !== edits) return;
    byId("dry-run").replaceWith(page.getElementById("dry-run"));
    markProblems();
  });
}

/** `drawn` is given the draft that was replaced. */
async function draw(more, drawn) {
  const [seen, before] = [edits, draft()];
  // A move that got no answer is not made later, when the person no longer expects it.
  const page = await ask({ ...before, show: before.tab, ...more }, () => (more.move ? dryRun() : redraw(more, drawn)));
  if (!page) return;
  if (seen !== edits) return draw(more, drawn); // typed meanwhile, and that must not be lost
  const focused = document.activeElement.id;
  const opened = [...byId("editor").querySelectorAll("details[open] [id]:first-of-type")].map((f) => f.id);
  byId("editor").replaceWith(page.getElementById("editor"));
  for (const id of more.move ? [] : opened) byId(id)?.closest("details")?.setAttribute("open", "");
  markProblems();
  drawn?.(before);
  keep();
  const part = more.move && byId(`part-${byId("editor").dataset.focus}`);
  // After a removal the focus must not land on another Remove, where a held key would press it.
  const within = part && more.move !== "remove" && (part.querySelector(`[data-move=${more.move}].plain`) ?? part.querySelector("[data-path]"));
  (within || part || byId(focused))?.focus({ preventScroll: more.move === "remove" });
}

function redraw(more, drawn) {
  redraws += 1;
  byId("editor").setAttribute("aria-busy", "true");
  queue = queue.then(() => draw(more, drawn)).finally(() => {
    if (!(redraws -= 1)) byId("editor").removeAttribute("aria-busy");
  });
}

function move({ move, at }) {
  if (redraws) return; // a button's place in the draft holds only until the next redraw
  noteEdit();
  typedIn = null;
  redraw({ show: "form", move, at: place(at) }, remember);
}

function travel(from, to) {
  if (redraws || !steps[from].length) return;
  noteEdit();
  typedIn = null;
  const wanted = steps[from].at(-1);
  redraw({ ...wanted, show: wanted.tab }, (before) => {
    steps[from].pop();
    steps[to].push(before);
  });
}

function showLine(source, line) {
  const lines = source.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  source.focus();
  source.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
}

if (byId("editor")) {
  markProblems();
  keep();
  const kept = JSON.parse(sessionStorage.getItem(KEPT_AS));
  if (kept) {
    unpublished = true;
    byId("restored").hidden = false;
    redraw({ ...kept, show: kept.tab }, remember);
  }
  on("input", "#editor :is([data-path], #source)", (field) => {
    if (typedIn !== field.id) remember(present);
    typedIn = field.id;
    noteEdit();
    keep();
    if (/"(action|event)"]$/.test(field.dataset.path) && field.matches("select")) redraw({ show: "form" });
    else timer = setTimeout(dryRun, TYPING_PAUSE_MS);
  });
  // By the second click of a double click on Remove, something else has moved under the pointer.
  let removing = false;
  const dropSecondClick = (event) => {
    if (event.detail <= 1) removing = Boolean(event.target.closest("[data-move=remove], [value=remove]"));
    else if (removing) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  for (const type of ["mousedown", "click"]) addEventListener(type, dropSecondClick, { capture: true });
  on("click", "[data-move]", ({ dataset }) => {
    if (dataset.move !== "remove" || place(dataset.at).length > 1) return move(dataset);
    const count = byId(`part-${dataset.at}`).querySelectorAll(".step").length;
    const name = byId(`field-phases-${dataset.at}-name`).value;
    byId("remove-phase-what").textContent = `${name || "It"} has ${count} step${count === 1 ? "" : "s"}.`;
    byId("remove-phase").dataset.at = dataset.at;
    byId("remove-phase").showModal();
  });
  on("click", "#remove-phase [value=remove]", () => move({ move: "remove", at: byId("remove-phase").dataset.at }));
  on("click", "#undo", () => travel("undo", "redo"));
  on("click", "#redo", () => travel("redo", "undo"));
  on("keydown", "body", (_, event) => {
    // A field that takes text has the browser's own undo.
    if (event.key.toLowerCase() !== "z" || !(event.ctrlKey || event.metaKey)) return;
    if (event.target.closest("input, textarea") || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    byId(event.shiftKey ? "redo" : "undo").click();
  });
  on("click", "[data-show][aria-pressed=false]", ({ dataset }) => redraw({ show: dataset.show }));
  on("click", "[data-follows]", ({ dataset }) => {
    redraw({ plan: dataset.follows, version: Number(dataset.version) }, () => toast("Publishing will now replace that version."));
  });
  on("click", "[data-line]", ({ dataset }) => {
    if (byId("source")) showLine(byId("source"), Number(dataset.line));
    else byId(`part-${dataset.at}`)?.focus();
  });
  on("click", "#log-in-again", reload);
  on("click", "[data-discard]", () => {
    sessionStorage.removeItem(KEPT_AS);
    reload();
  });
  document.addEventListener("decided", () => {
    unpublished = false;
    sessionStorage.removeItem(KEPT_AS);
  });
  document.addEventListener("refused", dryRun);
  addEventListener("storage", dryRun); // another tab has logged in or out
  addEventListener("beforeunload", (event) => unpublished && event.preventDefault());
}
