"use strict";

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
    // A finger must scroll the page, and not zoom the chart under it.
    dragmode: matchMedia("(any-pointer: coarse)").matches ? false : "zoom",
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
