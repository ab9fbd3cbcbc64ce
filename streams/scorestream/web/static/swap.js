// Replaces a part of the page, and keeps what the visitor has done to it.
import { draw, erase } from "./charts.js";

const STOPS = "a[href], button, input:not([type=hidden]), select, textarea, summary, [tabindex]";

/** Each keeper notes something of the part as it is, and returns the function that restores it. */
export function swap(part, fresh) {
  const restorers = [keepCharts, keepInput, keepScrolling, keepFocus].map((keep) => keep(part));
  part.replaceChildren(...fresh.childNodes);
  for (const restore of restorers) restore();
  draw(part);
}

function keepCharts(part) {
  const charts = new Map([...part.querySelectorAll("[data-chart]")].map((chart) => [chart.id, chart]));
  return () => {
    for (const chart of part.querySelectorAll("[data-chart]")) {
      const kept = charts.get(chart.id);
      if (charts.delete(chart.id)) {
        Object.assign(kept.dataset, chart.dataset);
        kept.ariaLabel = chart.ariaLabel;
        chart.replaceWith(kept);
      }
    }
    charts.forEach(erase);
  };
}

/** What has been typed or chosen in the forms with `data-post` and an id, and not sent yet. */
function keepInput(part) {
  const fields = part.querySelectorAll("form[data-post][id] [name]:not([type=hidden])");
  const typed = [...fields].map((field) => [field.form.getAttribute("id"), field]);
  return () => {
    for (const [form, { name, value, checked }] of typed) {
      const field = document.getElementById(form)?.elements.namedItem(name);
      if (field) Object.assign(field, { value, checked });
    }
  };
}

function keepScrolling(part) {
  const places = [...part.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  return () => part.querySelectorAll(".scroll").forEach((box, index) => box.scrollTo(...(places[index] ?? [0, 0])));
}

/** If the element is gone, as the last page's Next is, the focus goes to its place in the nearest part that is left. */
function keepFocus(part) {
  const active = document.activeElement;
  if (!part.contains(active)) return () => {};
  const { selectionStart, selectionEnd } = active;
  const stops = (box) => (box ? [...box.querySelectorAll(STOPS)] : []);
  const around = [];
  for (let box = active.parentElement; box; box = box.parentElement) {
    if (box.hasAttribute("id")) around.push([box.getAttribute("id"), Math.max(0, stops(box).indexOf(active))]);
  }
  return () => {
    const near = around.map(([id, place]) => stops(document.getElementById(id)).slice(0, place + 1).at(-1));
    const heir = [document.getElementById(active.id), ...near].find(Boolean);
    heir?.focus({ preventScroll: true });
    if (selectionStart != null && heir?.selectionStart != null) heir.setSelectionRange(selectionStart, selectionEnd);
  };
}
