"use strict";

const WARM = ["#f2b264", "#ee9b5b", "#f4c978", "#eb8a62", "#f0a878", "#e9bd5e"];

function colorOf(box) {
  if (box.highlight) return "#e070e0";
  const letters = [...box.data.name].reduce((sum, letter) => sum + letter.codePointAt(0), 0);
  return box.data.isKernel ? "#8fbce6" : WARM[letters % WARM.length];
}

function drawFlame(figure) {
  const [canvas, search, status] = [".canvas", "input", "output"].map((s) => figure.querySelector(s));
  const [back, reset] = figure.querySelectorAll("button");
  let zoomed = null;
  let matches = [];
  let matchesText = "";
  const chart = flamegraph
    .default()
    .width(canvas.clientWidth)
    .cellHeight(20)
    .inverted(true)
    .sort((a, b) => b.data.value - a.data.value)
    .minFrameSize(1)
    .transitionDuration(0)
    .resetHeightOnZoom(true)
    .setColorMapper(colorOf)
    .setLabelHandler((box) => box.data.detail)
    .setDetailsHandler((text) => (status.value = text ?? matchesText))
    // The default takes a regular expression, which most kernels' names are not.
    .setSearchMatch((box, term) => term && `${box.data.name} ${box.data.detail.split(": ").slice(1)}`.toLowerCase().includes(term))
    .setSearchHandler((found, sum, total) => {
      matches = found.sort((a, b) => b.data.value - a.data.value);
      const share = ((100 * sum) / total).toFixed(1);
      status.value = matchesText = search.value ? `${found.length} found, with ${share}% of the time` : "";
    })
    .onClick((box) => {
      zoomed = box;
      back.disabled = reset.disabled = !box.parent;
    });
  d3.select(canvas).datum(JSON.parse(figure.querySelector("script").textContent)).call(chart);

  search.oninput = () => chart.search(search.value.toLowerCase());
  search.onkeydown = (event) => {
    if (event.key !== "Enter" || !matches.length) return;
    chart.zoomTo(matches[(matches.indexOf(zoomed) + 1) % matches.length]);
    status.value = zoomed.data.detail;
  };
  back.onclick = () => chart.zoomTo(zoomed.parent);
  reset.onclick = () => chart.resetZoom();
  figure.onkeydown = (event) => event.key === "Escape" && chart.resetZoom();
  addEventListener("resize", () => chart.width(canvas.clientWidth).update());
}

document.querySelectorAll("figure.flame").forEach(drawFlame);
