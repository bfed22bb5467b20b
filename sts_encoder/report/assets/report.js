"use strict";

const PAGE = 6;
const byId = (id) => document.getElementById(id);
const format = (count) => count.toLocaleString("en");
const rowsText = (count) => `${format(count)} ${count === 1 ? "row" : "rows"}`;

/** Shows a list a page at a time, and returns a function that replaces its items. */
function paged(id) {
  const [list, note, button] = byId(id).children;
  let items = [...list.children];
  let shown = PAGE;

  function draw() {
    list.replaceChildren(...items.slice(0, shown));
    note.hidden = items.length > 0;
    button.hidden = items.length <= shown;
    button.textContent = `Show ${format(items.length - shown)} more`;
  }

  button.addEventListener("click", () => {
    shown = Infinity;
    draw();
  });
  draw();
  return (replacement) => {
    items = replacement;
    draw();
  };
}

function describe(run, threshold, spared) {
  const removed = run.removed - spared;
  const share = `${((100 * removed) / (run.rows || 1)).toFixed(1)}%`;
  if (threshold === run.threshold) {
    return `At ${Number(threshold.toFixed(4))}, this run removed ${rowsText(removed)} (${share}).`;
  }
  // A spared row may match another kept row, or take rows of its own, so only a rerun gives the exact count.
  return `At ${threshold}, about ${rowsText(removed)} would go (${share}), ${format(spared)} fewer.`;
}

function connectSlider() {
  const { threshold, rows, removed } = byId("scores").dataset;
  const run = { threshold: Number(threshold), rows: Number(rows), removed: Number(removed) };
  const slider = byId("threshold");
  const counts = JSON.parse(slider.dataset.counts);
  const [merged, apart] = ["merged", "apart"].map((id) => [...byId(id).firstElementChild.children]);
  const [showMerged, showApart] = ["merged", "apart"].map(paged);

  function update() {
    const step = Math.round((slider.value - slider.min) / slider.step);
    const chosen = Math.max(Number(slider.value), run.threshold);
    const spared = counts.slice(0, step).reduce((sum, count) => sum + count, 0);
    const stillGoes = (pair) => Number(pair.dataset.score) >= chosen;

    slider.parentElement.style.setProperty("--position", `${(100 * step) / (counts.length - 1)}%`);
    byId("outcome").value = describe(run, chosen, spared);
    byId("command").textContent = `sts recluster RUN --threshold ${chosen} --output DIR`;
    byId("command").hidden = step === 0;
    showMerged(merged.filter(stillGoes));
    showApart([...merged.filter((pair) => !stillGoes(pair)).reverse(), ...apart]);
  }

  slider.addEventListener("input", update);
  update();
}

connectSlider();
paged("groups");
paged("refused");
