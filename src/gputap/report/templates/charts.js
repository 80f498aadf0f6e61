"use strict";

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const key = (row) => row.cells[header.cellIndex];
  const isNumeric = "value" in key(body.rows[0]).dataset;
  const descends = header.ariaSort ? header.ariaSort === "ascending" : isNumeric;
  const compare = isNumeric
    ? (a, b) => key(a).dataset.value - key(b).dataset.value
    : (a, b) => key(a).textContent.localeCompare(key(b).textContent, "en", { numeric: true });
  body.append(...[...body.rows].sort((a, b) => (descends ? compare(b, a) : compare(a, b))));
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = descends ? "descending" : "ascending";
}

for (const table of document.querySelectorAll("table")) {
  for (const header of table.tHead.rows[0].cells) {
    header.className = table.tBodies[0].rows[0].cells[header.cellIndex].className;
    header.onclick = () => sortBy(header);
  }
  // A click on a row shows its long names in full.
  table.tBodies[0].onclick = (event) => event.target.closest("tr").classList.toggle("open");
}

function draw(element) {
  const { data, layout } = JSON.parse(element.nextElementSibling.textContent);
  const color = (name) => getComputedStyle(document.body).getPropertyValue(name);
  const axis = { gridcolor: color("--rule"), zerolinecolor: color("--rule"), automargin: true };
  const themed = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: color("--ink"), family: "system-ui, sans-serif" },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    legend: { orientation: "h", yanchor: "bottom", y: 1 },
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
  Plotly.react(element, data, themed, { responsive: true, displayModeBar: false });
}

// A chart is drawn when it comes near, so that the page opens at once.
const nearing = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearing.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "600px" },
);
const charts = [...document.querySelectorAll(".chart")];
charts.forEach((chart) => nearing.observe(chart));
matchMedia("(prefers-color-scheme: dark)").onchange = () => charts.filter((c) => c.data).forEach(draw);
addEventListener("beforeprint", () => charts.forEach(draw));
