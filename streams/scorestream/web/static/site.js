// The server draws every page from its address. This script only fetches a page again and swaps in what changed:
// every few seconds the elements marked `data-live`, and after a choice in a picker the whole content.
import { draw } from "./charts.js";
import { swap } from "./swap.js";

const REFRESH_MS = 5000;
const PATIENCE_MS = 10_000; // after which a notice says that there is no answer
const LONGEST_MS = 120_000; // for an answer, and between two refreshes
const SILENT = "the server does not answer.";
const drawn = new WeakMap(); // of a live element, its HTML as the server sent it
let latest = 0;

/** The address that this tab asks for. The one that it shows may have `seen` as well. */
const asked = () => history.state?.asked ?? location.href;

async function fetchPage(address) {
  const waiting = setTimeout(() => showStale(SILENT), PATIENCE_MS);
  try {
    const answer = await fetch(address, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(LONGEST_MS) });
    if (answer.redirected) location.assign(answer.url); // signed out
    return { ok: answer.ok, page: new DOMParser().parseFromString(await answer.text(), "text/html") };
  } catch {
    return { ok: false };
  } finally {
    clearTimeout(waiting);
  }
}

function showStale(reason) {
  const notice = document.getElementById("stale");
  const text = reason ? `These figures are not being refreshed: ${reason}` : "";
  notice.hidden = !reason;
  if (notice.textContent !== text) notice.textContent = text; // or a screen reader would repeat it
}

function remember(root) {
  for (const part of root.querySelectorAll("[data-live]")) drawn.set(part, part.innerHTML);
}

/** Whether it succeeded. A part with selected text is held back, since replacing it would undo the selection. */
async function refresh() {
  const turn = latest;
  const { ok, page } = await fetchPage(asked());
  if (turn !== latest) return ok;
  if (!ok) {
    showStale(page?.getElementById("refusal")?.textContent.replace(/^./, (first) => first.toLowerCase()) ?? SILENT);
    return false;
  }
  const selection = getSelection();
  let held = false;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || fresh.innerHTML === drawn.get(part)) continue;
    if (!selection.isCollapsed && selection.containsNode(part, true)) {
      held = true;
    } else {
      drawn.set(part, fresh.innerHTML);
      remember(fresh);
      swap(part, fresh);
    }
  }
  showStale(held && "some text is selected. Click elsewhere to see the new ones.");
  pinPeriods(page);
  return true;
}

async function keepFresh() {
  const began = performance.now();
  const ok = !document.hidden && document.querySelector("[data-live]") && (await refresh());
  // A page that is slow to make is asked for less often.
  setTimeout(keepFresh, Math.max(REFRESH_MS, ok ? Math.min(LONGEST_MS, 10 * (performance.now() - began)) : 0));
}

/** Returns the element that the address's fragment names, if any. */
async function go(address) {
  const turn = ++latest;
  const target = new URL(address, location);
  const { page } = await fetchPage(target);
  if (turn !== latest) return;
  if (!page?.getElementById("content")) return location.assign(target);
  latest++; // a refresh that began meanwhile is of the page before
  if (target.href !== asked()) history.pushState(null, "", target);
  document.title = page.title;
  remember(page);
  swap(document.getElementById("content"), page.getElementById("content"));
  pinAddress();
  pinPeriods(document);
  return document.getElementById(target.hash.slice(1));
}

/** Follows a link within the page, to its fragment if it has one. */
async function follow(address) {
  const place = await go(address);
  if (!place) return;
  if (!place.hasAttribute("tabindex")) place.tabIndex = -1;
  place.scrollIntoView();
  place.focus({ preventScroll: true });
}

/** A page with `data-address` says there what it shows, so that a copy of the address shows the same later. */
function pinAddress() {
  const address = document.querySelector("[data-address]")?.dataset.address;
  if (address) history.replaceState(null, "", address);
}

/** A copy of the address gets the page's `data-seen`, and so keeps these periods. This tab still moves on with time. */
function pinPeriods(page) {
  const seen = page.querySelector("[data-seen]")?.dataset.seen;
  const address = new URL(asked());
  if (!seen || address.searchParams.has("seen")) return;
  address.searchParams.set("seen", seen);
  if (address.href !== location.href) history.replaceState({ asked: asked() }, "", address);
}

function choose(form, cleared = "") {
  const address = new URL(asked());
  const fields = new FormData(form);
  for (const name of [...fields.keys(), ...cleared.split(" ")]) address.searchParams.delete(name);
  for (const [name, value] of fields) {
    if (value && !cleared.split(" ").includes(name)) address.searchParams.append(name, value);
  }
  go(address.pathname + address.search);
}

/** A form with `data-post` sends its fields to that API route as JSON, after asking `data-confirm`.
 * The answer's `error` or `result` is shown. */
async function post(form) {
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(fields) };
  const answer = await fetch(form.dataset.post, request).catch(() => null);
  const { error, result } = (await answer?.json().catch(() => null)) ?? { error: "The server does not answer." };
  if (answer?.ok) {
    form.reset();
    await go(asked());
  }
  if (error ?? result) alert(error ?? result);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches(".pickers, [data-post]")) return;
  event.preventDefault();
  if (form.dataset.post) post(form);
  else choose(form);
});
document.addEventListener("change", ({ target }) => {
  if (target.matches(".pickers:not([data-post]) select")) choose(target.form, target.dataset.clears);
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("main a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link.getAttribute("href")); // an SVG link has no plain `href`
});
document.addEventListener("pick", ({ detail }) => {
  const address = new URL(asked());
  address.searchParams.set("period", detail);
  address.searchParams.delete("page");
  go(address.href);
});
addEventListener("popstate", () => go(asked()));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw(document));

pinAddress();
pinPeriods(document);
remember(document);
draw(document);
// A reload has asked for the address with `seen`, which may be behind by now.
if (history.state?.asked && document.getElementById("behind")) go(asked());
setTimeout(keepFresh, REFRESH_MS);
