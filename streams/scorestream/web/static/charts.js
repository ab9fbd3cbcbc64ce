// Draws each `data-chart`: a list of traces {kind, name, x, y}, where x holds ISO dates or times.
// A trace may have `text` to show for each point, `periods` for a click to pick from, and bars' width in `milliseconds`.

let plotly;

function loadPlotly() {
  // Unless this id is taken, Plotly adds an inline style sheet for its maps, which the security policy refuses.
  const id = "17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580";
  return new Promise((onload) => {
    document.head.append(Object.assign(document.createElement("script"), { id, src: "/static/plotly.min.js", onload }));
  });
}

/** Plotly reads tags and templates in names. */
const plain = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

function styles(colour, { y, milliseconds }, index) {
  const [accent, series] = [colour("accent"), colour("series").split(",")];
  const dotted = (at) => y.length <= 45 || (y[at - 1] == null && y[at + 1] == null);
  const dots = { size: y.map((_, at) => (dotted(at) ? 5 : 0)), opacity: 1, line: { width: 0 } };
  return {
    bars: { type: "bar", width: milliseconds, marker: { color: series[index % series.length].trim() } },
    line: { mode: "lines+markers", legendrank: 1, line: { color: accent, width: 2 }, marker: dots },
    joint: { mode: "lines", line: { color: accent, width: 2, dash: "dot" }, hoverinfo: "skip", showlegend: false },
    live: { mode: "markers", legendrank: 2, marker: { color: colour("card"), size: 9, line: { color: accent, width: 2 } } },
    chosen: { mode: "markers", marker: { color: colour("accent-wash"), size: 20 }, hoverinfo: "skip", showlegend: false },
    estimated: { mode: "markers", marker: { color: colour("quiet"), size: 6, symbol: "diamond" } },
    withheld: { type: "bar", yaxis: "y2", width: milliseconds, marker: { color: `${colour("warn")}2e`, line: { width: 0 } } },
    target: { mode: "lines", legendrank: 3, line: { color: colour("good"), width: 1.5, dash: "dash", shape: "hvh" } },
    threshold: { mode: "lines", line: { color: colour("bad"), width: 1, dash: "dot" } },
    forecast: { mode: "lines", legendrank: 4, line: { color: series[3].trim(), width: 2, dash: "dot" } },
    interval: { mode: "none", fill: "toself", fillcolor: `${series[3].trim()}26`, hoverinfo: "skip" },
  };
}

function plot(chart) {
  const sheet = getComputedStyle(chart);
  const colour = (name) => sheet.getPropertyValue(`--${name}`).trim();
  const traces = JSON.parse(chart.dataset.chart).map((trace, index) => ({
    uid: trace.kind + [...trace.name].map((character) => character.codePointAt(0)).join("-"),
    x: trace.x,
    y: trace.y,
    name: plain(trace.name),
    cliponaxis: false,
    customdata: trace.periods,
    ...(trace.text && { hovertext: trace.text.map(plain), hoverinfo: "x+text+name" }),
    ...styles(colour, trace, index)[trace.kind],
  }));
  const axis = { fixedrange: true, automargin: true, gridcolor: colour("line"), zerolinecolor: colour("line") };
  const layout = {
    uirevision: true, // with each trace's uid, it keeps what was hidden by the legend
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: sheet.fontFamily, size: 12, color: colour("quiet") },
    xaxis: { ...axis, type: "date", showgrid: false, spikecolor: colour("quiet"), spikethickness: -2, ticklabelstandoff: 6 },
    yaxis: { ...axis, ticklabelstandoff: 6 },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    barmode: "stack",
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") }, namelength: 60 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top", traceorder: "normal" },
  };
  const first = !chart.data;
  Plotly.react(chart, traces, layout, { displayModeBar: false, responsive: true });
  if (first) {
    chart.on("plotly_click", ({ points }) => {
      const detail = points.find((point) => point.customdata)?.customdata;
      if (detail) document.dispatchEvent(new CustomEvent("pick", { detail }));
    });
  }
}

export async function draw(root) {
  if (!root.querySelector("[data-chart]")) return;
  await (plotly ??= loadPlotly());
  root.querySelectorAll("[data-chart]").forEach(plot);
}

export function erase(chart) {
  window.Plotly?.purge(chart);
}
