// Every decision passes through one dialog. What it is about is fixed when the dialog opens, or
// when a row is ticked: the version that the person saw, and one actionId for however many sends.
import { refresh } from "./live.js";
import { on, post, root, sentence, toast } from "./server.js";

const AT_ONCE = 4;
const dialog = document.getElementById("ask");
const asTicked = new WeakMap();
let openDecision;

function newActionId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return "console-" + [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function part(selector) {
  return dialog.querySelector(selector);
}

function open(ask, offers) {
  if (dialog.open) return;
  const template = document.getElementById(`ask-${ask}`);
  const { title, confirm, done, tone } = template.dataset;
  const targets = offers.map((offer) => {
    const line = Object.assign(document.createElement("li"), { textContent: offer.subject });
    return { ...offer, line, actionId: newActionId(), status: "unsent" };
  });
  openDecision = { targets, done, busy: false };
  part("form").reset();
  part("h2").textContent = targets.length > 1 ? `${title} (${targets.length})` : title;
  part(".subjects").replaceChildren(...targets.map((target) => target.line));
  part(".words").replaceChildren(template.content.cloneNode(true));
  const result = part("[name=result]");
  if (result && (targets.length > 1 || !targets[0].result)) result.closest("label").remove();
  else if (result && targets[0].result === "json") {
    result.dataset.json = "";
    result.placeholder = "JSON";
  }
  Object.assign(part("[type=submit]"), { textContent: confirm, className: tone, hidden: false });
  part("fieldset").disabled = false;
  complain("");
  dialog.showModal();
}

function complain(text) {
  Object.assign(part("form > .notice"), { textContent: text, hidden: !text });
}

/** As members of a JSON object. Typed JSON is passed on as text, so that no number is rounded. */
function typedMembers() {
  return [...part("fieldset").querySelectorAll("[name]")]
    .filter((field) => field.value.trim())
    .map((field) => {
      if (!("json" in field.dataset)) return `"${field.name}":${JSON.stringify(field.value)}`;
      JSON.parse(field.value);
      return `"${field.name}":${field.value}`;
    });
}

async function send(target, members) {
  const all = [target.body.slice(1, -1), `"actionId":"${target.actionId}"`, ...members];
  const response = await post(`/api/${target.route}`, `{${all.join(",")}}`);
  const answer = await response?.json().catch(() => null);
  // After a send that went unanswered, only the ledger's own answer says what became of it.
  const isLedgers = answer?.actionId === target.actionId;
  if (!answer || response.status >= 500 || (target.status === "unsure" && !isLedgers)) {
    Object.assign(target, { status: "unsure", why: "No answer came." });
  } else if (response.ok) {
    Object.assign(target, { status: "done", answer, why: "" });
  } else if (answer.type?.endsWith(":stale")) {
    Object.assign(target, { status: "stale", why: sentence(answer.detail) });
  } else {
    Object.assign(target, { status: "refused", why: sentence(answer.detail ?? "refused") });
    target.actionId = newActionId();
  }
  const why = Object.assign(document.createElement("small"), { textContent: target.why });
  target.line.className = target.status;
  target.line.replaceChildren(target.subject, why);
  if (target.status !== "unsure" && target.box) tick(target.box, false);
}

async function confirm() {
  const mine = openDecision;
  if (mine.busy) return;
  let members;
  try {
    members = typedMembers();
  } catch (error) {
    return complain(`That is not JSON: ${error.message}`);
  }
  mine.busy = part("fieldset").disabled = true;
  part("[type=submit]").setAttribute("aria-busy", "true");
  const queue = mine.targets.filter(({ status }) => status !== "done" && status !== "stale");
  const sender = async () => {
    while (queue.length) await send(queue.shift(), members);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, sender));
  part("[type=submit]").removeAttribute("aria-busy");
  mine.busy = false;
  conclude(mine);
}

function conclude({ targets, done }) {
  const count = (status) => targets.filter((target) => target.status === status).length;
  if (count("done") === targets.length) {
    const { answer, subject } = targets[0];
    dialog.close();
    document.dispatchEvent(new Event("decided"));
    if (answer.run) return location.assign(`${root}/console/runs/${answer.run}`);
    if (answer.action === "publish") {
      return location.assign(`${root}/console/plans/${encodeURIComponent(answer.target)}`);
    }
    toast(`${done}: ${targets.length > 1 ? `all ${targets.length}` : subject}. ${answer.warning ?? ""}`);
    return refresh();
  }
  const told = count("done") ? [`${done}: ${count("done")} of ${targets.length}.`] : [];
  if (count("stale")) told.push("The page was out of date. What has changed since you saw it was left alone: look at it again.");
  if (count("refused")) told.push(targets.length > 1 ? "What was refused was left alone." : "It was refused, for the reason above. Nothing was changed.");
  if (count("unsure")) told.push("What got no answer may have been done. Sending it again is safe: it acts at most once.");
  complain(told.join(" "));
  part("fieldset").disabled = count("unsure") > 0; // a repeat must be the very same request
  part("[type=submit]").hidden = !count("unsure") && !count("refused");
  if (count("unsure")) part("[type=submit]").textContent = "Send again";
  if (!dialog.open) dialog.showModal();
  refresh();
}

function tick(box, ticked) {
  box.checked = ticked;
  const buttons = box.closest("[data-row]").querySelectorAll(".acts [data-ask]");
  asTicked.set(box, [...buttons].map((button) => ({ ...button.dataset, box })));
}

function ticked(section) {
  return [...section.querySelectorAll("[data-select]:checked")];
}

function countTicks() {
  for (const all of document.querySelectorAll("[data-select-all]")) {
    const section = all.closest("[data-selection]");
    const count = ticked(section).length;
    all.checked = count === section.querySelectorAll("[data-select]").length;
    all.indeterminate = count > 0 && !all.checked;
    section.querySelector("[data-selected]").textContent = `${count} selected`;
  }
}

if (dialog) {
  on("click", "[data-ask]", (button) => open(button.dataset.ask, [{ ...button.dataset }]));
  on("click", "[data-together]", (button) => {
    const ask = button.dataset.together;
    const offers = ticked(button.closest("[data-selection]")).flatMap((box) => asTicked.get(box));
    const fitting = offers.filter((offer) => offer?.ask === ask);
    if (fitting.length) open(ask, fitting);
    else toast("That decision is not open for any that you selected.");
  });
  on("change", "[data-select]", (box) => {
    tick(box, box.checked);
    countTicks();
  });
  on("change", "[data-select-all]", (all) => {
    const boxes = all.closest("[data-selection]").querySelectorAll("[data-select]");
    for (const box of boxes) if (box.checked !== all.checked) tick(box, all.checked);
    countTicks();
  });
  on("click", "#ask [data-close]", () => openDecision.busy || dialog.close());
  // The rest of the double click, or of the held key, that opened the dialog must not confirm it.
  on("click", "#ask [type=submit]", (_, event) => event.detail > 1 && event.preventDefault());
  on("keydown", "#ask", (_, event) => event.repeat && event.key === "Enter" && event.preventDefault());
  dialog.addEventListener("cancel", (event) => openDecision.busy && event.preventDefault());
  on("submit", "#ask form", (_, event) => {
    event.preventDefault();
    if (dialog.open) confirm();
  });
  document.addEventListener("refreshed", countTicks);
}
