// Keeps the view that the URL names up to date, and carries out what its buttons ask.

import { morphChildren } from "./morph.js";
import { act, fetchView } from "./server.js";

/** The page rests this many times as long as a change took it, so that it takes little from a job on this machine. */
const REST = 40;
const LONGEST_REST = 2000;
/** A picture holds still for this long after the pointer has moved on one of its marks, so that it can be read. */
const HOLD = 2500;

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

const view = element("view");
const pause = element("pause");

let timer = 0;
/** Counts the looks, so that the answer to an earlier one is dropped. */
let looks = 0;
let shown = { route: "", html: "" };
/** @type {{ plot: Element | null, until: number }} */
let hold = { plot: null, until: 0 };

/**
 * @param {string} id
 * @param {string} text Nothing hides the notice.
 */
function say(id, text) {
  const notice = element(id);
  notice.hidden = text === "";
  if (notice.textContent !== text) {
    notice.textContent = text;
  }
}

/**
 * @param {unknown} error
 * @returns {string}
 */
function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} route
 * @param {string} html
 */
function show(route, html) {
  const wanted = document.createElement("template");
  wanted.innerHTML = html;
  const heading = view.querySelector("h1")?.firstChild?.textContent;
  const held = route === shown.route && performance.now() < hold.until ? hold.plot : null;
  morphChildren(view, wanted.content, held);

  const title = view.querySelector("h1")?.firstChild?.textContent;
  if (title !== heading && route !== shown.route && shown.route !== "") {
    view.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown = { route, html: held === null ? html : "" };
  document.title = `${title?.trim() ?? ""} · Evenkeel`;
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === view.firstElementChild?.getAttribute("data-route") ? "page" : null;
  }
}

/** Shows the view as it is now, and sees to the next look. */
async function look() {
  clearTimeout(timer);
  const [ours, route] = [++looks, location.hash.slice(1) || "/"];
  let cost = 0;
  try {
    const html = await fetchView(route, view.clientWidth);
    if (ours !== looks) {
      return;
    }
    const began = performance.now();
    if (html !== shown.html || route !== shown.route) {
      show(route, html);
      view.getBoundingClientRect();
    }
    cost = performance.now() - began;
    say("trouble", "");
  } catch (error) {
    if (ours !== looks) {
      return;
    }
    say("trouble", `${reason(error)} ${shown.route === "" ? "" : "This is the last that was seen. "}Trying again…`);
  }
  view.classList.toggle("stale", !element("trouble").hidden);
  if (pause.ariaPressed !== "true" && !document.hidden) {
    const every = Number(view.firstElementChild?.getAttribute("data-every") ?? 500);
    timer = setTimeout(look, Math.max(every, Math.min(REST * cost, LONGEST_REST)));
  }
}

/** @param {HTMLElement} button */
async function press(button) {
  const { action, confirm: question } = button.dataset;
  if (action === undefined || (question !== undefined && !confirm(question))) {
    return;
  }
  try {
    await act(action);
    say("refusal", "");
  } catch (error) {
    say("refusal", reason(error));
  }
  await look();
}

addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement) {
    press(target);
  }
});
addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement) {
    location.hash = `${event.target.dataset.goesTo}${event.target.querySelector("input")?.valueAsNumber}`;
  }
});
addEventListener("pointermove", ({ target }) => {
  const marks = target instanceof Element ? target.closest(".marks") : null;
  hold = { plot: marks?.parentElement ?? null, until: performance.now() + HOLD };
});
pause.addEventListener("click", () => {
  pause.ariaPressed = String(pause.ariaPressed !== "true");
  look();
});
addEventListener("hashchange", () => {
  say("refusal", "");
  look();
});
addEventListener("resize", look);
document.addEventListener("visibilitychange", look);
look();
