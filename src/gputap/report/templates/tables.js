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
}
