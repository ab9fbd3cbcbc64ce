// The server draws every page from its address. This script only fetches a page again and swaps in what changed:
// every few seconds the elements marked `data-live`, and after a choice in a picker the whole content.
import { draw, erase } from "./charts.js";

const REFRESH_MS = 5000;
const drawn = new WeakMap(); // of a live element, its HTML as the server sent it
let latest = 0;

async function fetchPage(address) {
  const answer = await fetch(address, { headers: { accept: "text/html" } });
  if (answer.redirected) location.assign(answer.url); // signed out
  return { ok: answer.ok, page: new DOMParser().parseFromString(await answer.text(), "text/html") };
}

function remember(root) {
  for (const part of root.querySelectorAll("[data-live]")) drawn.set(part, part.innerHTML);
}

/** Replaces an element's content, and keeps its charts, scroll positions and the keyboard's place. */
function swap(part, fresh) {
  const stops = () => [...part.querySelectorAll("a, button, input, select, summary, [tabindex]")];
  const { id } = document.activeElement;
  const place = stops().indexOf(document.activeElement);
  const scrolled = [...part.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  const charts = new Map([...part.querySelectorAll("[data-chart]")].map((chart) => [chart.id, chart]));
  remember(fresh);
  part.replaceChildren(...fresh.childNodes);
  for (const chart of part.querySelectorAll("[data-chart]")) {
    const kept = charts.get(chart.id);
    if (charts.delete(chart.id)) {
      Object.assign(kept.dataset, chart.dataset);
      kept.ariaLabel = chart.ariaLabel;
      chart.replaceWith(kept);
    }
  }
  charts.forEach(erase);
  part.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  if (place >= 0) (document.getElementById(id) ?? stops()[place])?.focus({ preventScroll: true });
  draw(part);
}

async function refresh() {
  const turn = latest;
  const { ok, page } = await fetchPage(location.href).catch(() => ({ ok: false }));
  if (turn !== latest) return;
  document.getElementById("stale").hidden = ok;
  for (const part of ok ? document.querySelectorAll("[data-live]") : []) {
    const fresh = page.getElementById(part.id);
    const selection = getSelection();
    const inUse = !selection.isCollapsed && selection.containsNode(part, true);
    if (fresh && fresh.innerHTML !== drawn.get(part) && !inUse) {
      drawn.set(part, fresh.innerHTML);
      swap(part, fresh);
    }
  }
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden && document.querySelector("[data-live]")) await refresh();
  // A page that is slow to make is asked for less often.
  setTimeout(keepFresh, Math.max(REFRESH_MS, 10 * (performance.now() - began)));
}

async function go(address) {
  const turn = ++latest;
  const { page } = await fetchPage(address).catch(() => ({}));
  if (turn !== latest) return;
  if (!page?.getElementById("content")) return location.assign(address);
  latest++; // a refresh that began meanwhile is of the page before
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  document.title = page.title;
  swap(document.getElementById("content"), page.getElementById("content"));
  pinAddress();
}

/** A page with `data-address` says there what it shows, so that a copy of the address shows the same later. */
function pinAddress() {
  const address = document.querySelector("[data-address]")?.dataset.address;
  if (address) history.replaceState(null, "", address);
}

function choose(form, cleared = "") {
  const address = new URL(location);
  const fields = new FormData(form);
  for (const name of fields.keys()) address.searchParams.delete(name);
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
  if (answer?.ok) await go(location.href);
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
  go(link.getAttribute("href")); // an SVG link has no plain `href`
});
document.addEventListener("pick", ({ detail }) => {
  const address = new URL(location);
  address.searchParams.set("period", detail);
  address.searchParams.delete("page");
  go(address.href);
});
addEventListener("popstate", () => go(location.href));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw(document));

pinAddress();
remember(document);
draw(document);
setTimeout(keepFresh, REFRESH_MS);
