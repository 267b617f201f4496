// Every decision passes through one dialog. What it is about is fixed when the dialog opens, or
// when a row is ticked: the version that the person saw, and one actionId for however many sends.
import { changesIn } from "./fields.js";
import { refresh } from "./live.js";
import { on, post, refusalIn, root, sentence, toast } from "./server.js";
import { tick, tickedOffers } from "./ticking.js";

const AT_ONCE = 4;
const WORST_FIRST = ["unsure", "refused", "stale", "done"];
const STATE_WORDS = { held: "held for approval", pending: "waiting to run", running: "running", in_doubt: "in doubt" };
const dialog = document.getElementById("ask");
let openDecision;

function newActionId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return "console-" + [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

const part = (selector) => dialog.querySelector(selector);
const element = (name, properties) => Object.assign(document.createElement(name), properties);

function targetOf(offer) {
  const [why, details] = [element("small"), element("div", { className: "details" })];
  const line = element("li");
  line.append(element("b", { textContent: offer.subject }), why, details);
  return { ...offer, line, why, details, actionId: newActionId(), status: "unsent" };
}

function open(ask, offers) {
  if (dialog.open || openDecision?.busy) return;
  const template = document.getElementById(`ask-${ask}`);
  const { title, confirm, done, tone, review, preview, keyed, method } = template.dataset;
  const targets = offers.map((offer) => targetOf({ ...offer, keyed, method }));
  const needsReview = Boolean(review) && offers.every(({ route }) => route === "runner");
  const mine = (openDecision = { ask, targets, done, confirm, preview, needsReview, busy: false });
  part("form").reset();
  part("h2").textContent = targets.length > 1 ? `${title} (${targets.length})` : title;
  part(".subjects").replaceChildren(...targets.map((target) => target.line));
  part(".words").replaceChildren(template.content.cloneNode(true));
  if (offers[0].remark) part(".words").append(element("p", { textContent: offers[0].remark }));
  part(".summary").replaceChildren();
  Object.assign(part("[type=submit]"), { className: tone, hidden: false, disabled: false });
  part("fieldset").disabled = false;
  forgetPreview();
  complain("");
  dialog.showModal();
  part("[name]").focus({ preventScroll: true });
  if (needsReview) showReview(mine);
}

function complain(text) {
  Object.assign(part("form > .notice"), { textContent: text, hidden: !text });
}

function forgetPreview() {
  openDecision.previewed = false;
  part(".preview").replaceChildren();
  part("[type=submit]").textContent = openDecision.preview || openDecision.confirm;
}

/** What the server says of the commands and, with `typed`, of what was typed for each. */
async function review(mine, targets, typed) {
  const subjects = targets.map(({ body, details }) => {
    const { command, stateVersion } = JSON.parse(body);
    const changes = changesIn(details).map(({ path, text }) => [path, text]);
    return { command, version: stateVersion, typed: typed ? changes : null };
  });
  const without = part("[data-without-result]")?.checked ?? false;
  const response = await post("/console/review", JSON.stringify({ ask: mine.ask, subjects, without_result: without }));
  const answer = response?.ok && (await response.json().catch(() => null));
  if (mine !== openDecision) return null;
  complain(answer ? "" : `${await refusalIn(response)} Nothing was changed.`);
  return answer;
}

/** Nothing can be confirmed until all of it is shown. */
async function showReview(mine) {
  Object.assign(part("[type=submit]"), { textContent: mine.preview || mine.confirm, disabled: true });
  const answer = await review(mine, mine.targets, false);
  if (mine !== openDecision) return;
  part("[type=submit]").disabled = false;
  if (!answer) return void (part("[type=submit]").textContent = "Try again");
  mine.reviewed = true;
  part(".summary").innerHTML = answer.summary;
  mine.targets.forEach((target, n) => {
    target.details.innerHTML = answer.subjects[n].html;
    target.final = answer.subjects[n].final;
  });
  if (!part("[name=note]").value) part("[data-path], [type=radio]")?.focus();
}

/** Whether what was typed is fit to send, and has been shown back where it must be. */
async function passes(mine, targets) {
  const isRepeat = targets.some(({ status }) => status === "unsure");
  if (isRepeat || mine.previewed || !(mine.preview || part(".details [data-path]"))) return true;
  const answer = await review(mine, targets, true);
  if (!answer) return false;
  targets.forEach((target, n) => {
    const { members, problem } = answer.subjects[n];
    target.members = members;
    target.why.textContent = problem ? sentence(problem) : "";
  });
  const faulty = targets.find(({ why }) => why.textContent);
  if (faulty) {
    complain("Nothing was sent. See what is marked above.");
    mine.focus = faulty.details.querySelector("[data-path]");
    return false;
  }
  // One that has changed meanwhile has nothing to show, and its control will say who changed it.
  if (!mine.preview || !answer.subjects[0].members) return true;
  part(".preview").innerHTML = answer.subjects[0].preview;
  part("[type=submit]").textContent = mine.confirm;
  mine.previewed = true;
  return false;
}

/** As members of a JSON object. Typed JSON is passed on as text, so that no number is rounded. */
function typedMembers() {
  return [...part("fieldset").querySelectorAll("[name]:not([type=radio]:not(:checked))")]
    .filter((field) => field.value.trim())
    .map((field) => {
      if (!("json" in field.dataset)) return `"${field.name}":${JSON.stringify(field.value)}`;
      JSON.parse(field.value);
      return `"${field.name}":${field.value}`;
    });
}

async function send(target, members) {
  const fitting = members.filter((member) => !(target.final && member.startsWith('"retry"')));
  const all = [target.body.slice(1, -1), target.keyed && `"actionId":"${target.actionId}"`, ...fitting, target.members];
  const path = target.route.startsWith("/") ? target.route : `/api/${target.route}`;
  const response = await post(path, `{${all.filter(Boolean).join(",")}}`, target.method);
  const answer = await response?.json().catch(() => null);
  // After a send that went unanswered, only the ledger's own answer says what became of it.
  const isLedgers = target.keyed ? answer?.actionId === target.actionId : response?.ok;
  let why = "";
  if (!answer || response.status >= 500 || (target.status === "unsure" && !isLedgers)) {
    [target.status, why] = ["unsure", "No answer came."];
  } else if (response.ok) {
    Object.assign(target, { wasSentBefore: answer.replayed && target.status !== "unsure", status: "done", answer });
  } else if (answer.type?.endsWith(":stale")) {
    [target.status, why] = ["stale", sentence(answer.detail)];
  } else {
    [target.status, why] = ["refused", sentence(answer.detail ?? "refused")];
    target.actionId = newActionId();
  }
  target.line.className = target.status;
  target.why.textContent = why;
  if (target.status !== "unsure" && target.box) tick(target.box, false);
}

async function confirm() {
  const mine = openDecision;
  if (mine.busy) return;
  if (mine.needsReview && !mine.reviewed) return showReview(mine);
  let members;
  try {
    members = typedMembers();
  } catch (error) {
    return complain(`That is not JSON: ${error.message}`);
  }
  mine.focus = document.activeElement;
  mine.busy = part("fieldset").disabled = true;
  part("[type=submit]").setAttribute("aria-busy", "true");
  const queue = mine.targets.filter(({ status }) => status !== "done" && status !== "stale");
  const sender = async () => {
    while (queue.length) await send(queue.shift(), members);
  };
  const isSent = await passes(mine, queue);
  if (isSent) await Promise.all(Array.from({ length: AT_ONCE }, sender));
  part("[type=submit]").removeAttribute("aria-busy");
  mine.busy = part("fieldset").disabled = false;
  if (isSent) conclude(mine);
  if (dialog.open) (mine.focus?.checkVisibility() && !mine.focus.matches(":disabled") ? mine.focus : part("[data-close]")).focus();
}

/** How the commands stand now, where the decision's own name would not say it. */
function statesInWords(targets) {
  const answers = targets.filter((t) => t.route === "runner" && t.answer).map((t) => t.answer);
  const told = Object.entries(STATE_WORDS).map(([name, words]) => {
    const count = answers.filter(({ state }) => state === name).length;
    return count && `${targets.length === 1 ? "It is" : count === 1 ? "1 is" : `${count} are`} ${words}.`;
  });
  return [...told, answers.find(({ state, stillRunning, warning }) => (state === "pending" || stillRunning?.length) && warning)?.warning].filter(Boolean);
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
    if (targets[0].route === "signals" && targets[0].wasSentBefore) toast(`The same signal had been sent already, and counts once: ${subject}.`);
    else toast([`${done}: ${targets.length > 1 ? `all ${targets.length}` : subject}.`, ...statesInWords(targets)].join(" "));
    return refresh();
  }
  const told = [];
  if (count("unsure")) told.push("What got no answer may have been done. Sending it again is safe: it acts at most once.");
  if (count("refused")) told.push(targets.length > 1 ? `Refused, and left alone: ${count("refused")}.` : "It was refused, for the reason above. Nothing was changed.");
  if (count("stale")) told.push(targets.length > 1 ? `Changed since you saw it, and left alone: ${count("stale")}.` : "It has changed since you saw it, and was left alone.");
  if (count("done")) told.push(`${done}: ${count("done")} of ${targets.length}.`, ...statesInWords(targets));
  complain(told.join(" "));
  const lines = WORST_FIRST.flatMap((status) => targets.filter((t) => t.status === status).map((t) => t.line));
  part(".subjects").replaceChildren(...lines);
  part(".subjects").scrollTop = 0;
  part(".totals")?.remove();
  part("fieldset").disabled = count("unsure") > 0; // a repeat must be the very same request
  part("[type=submit]").hidden = !count("unsure") && !count("refused");
  if (count("unsure")) part("[type=submit]").textContent = "Send again";
  if (!dialog.open) dialog.showModal();
  document.dispatchEvent(new Event("refused"));
  refresh();
}

if (dialog) {
  on("click", "[data-ask]", (button) => open(button.dataset.ask, [{ ...button.dataset }]));
  on("click", "[data-together]", (button) => {
    const ask = button.dataset.together;
    const fitting = tickedOffers(button.closest("[data-selection]")).filter((offer) => offer.ask === ask);
    if (fitting.length) open(ask, fitting);
    else toast("That decision is not open for any that you selected.");
  });
  on("input", "#ask [data-path]", forgetPreview);
  on("click", "#ask [data-close]", () => openDecision.busy || dialog.close());
  // The rest of the double click, or of the held key, that opened the dialog must not confirm it.
  on("click", "#ask [type=submit]", (_, event) => event.detail > 1 && event.preventDefault());
  on("keydown", "#ask", (_, event) => event.repeat && event.key === "Enter" && event.preventDefault());
  // A browser lets a second Escape through. The answer must still come to the dialog that asked.
  dialog.addEventListener("cancel", (event) => openDecision.busy && event.preventDefault());
  dialog.addEventListener("close", () => openDecision.busy && dialog.showModal());
  on("submit", "#ask form", (_, event) => {
    event.preventDefault();
    if (dialog.open) confirm();
  });
}
