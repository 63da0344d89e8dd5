// Draws the plots that the server describes. A point that stands for a row can be picked.
const BLUE = "#1f6fb2", RED = "#c8401e";
const line = (borderColor, more) => ({ showLine: true, pointRadius: 0, pointHitRadius: 0, pointStyle: "line", borderWidth: 2, borderColor, order: 1, ...more });
const marker = (borderColor, pointStyle, pointRadius, backgroundColor = "transparent") =>
  ({ borderColor, pointStyle, pointRadius, backgroundColor, borderWidth: 2, pointHoverRadius: pointRadius + 2, pointHitRadius: 10 });
const STYLES = {
  line: line(BLUE),
  steps: line(BLUE, { pointRadius: 3, pointHitRadius: 10, pointStyle: "circle", backgroundColor: BLUE }),
  goal: line(RED, { borderDash: [6, 4] }),
  edge: line("transparent"),
  band: line("transparent", { fill: "-1", backgroundColor: "#1f6fb233", pointStyle: "rect" }),
  fitted: { ...marker("#222", "circle", 3, "#222"), borderWidth: 0 },
  check: marker(BLUE, "cross", 5),
  suspect: marker("#c9760a", "circle", 7, "#c9760a55"),
  wild: marker(RED, "crossRot", 7),
  out: marker("#8894a0", "circle", 4),
};

function drawPlots(pick) {
  const section = document.querySelector("[data-plots]");
  for (const chart of Object.values(window.Chart?.instances ?? {})) chart.destroy();
  if (!section) return;
  const { charts, rows } = JSON.parse(section.dataset.plots);
  section.querySelectorAll("canvas").forEach((canvas, place) => drawPlot(canvas, charts[place], rows, "picks" in section.dataset && pick));
}

function drawPlot(canvas, plot, rows, pick) {
  const datasets = plot.series.map((series) => ({
    ...STYLES[series.style],
    ...(series.style === "fitted" && series.x.length > 200 && { pointRadius: 1.5 }),
    label: series.label,
    data: series.x.map((x, i) => ({ x, y: series.y[i], row: rows[series.rows?.[i]] })),
  }));
  const short = (value) => String(Number(value.toPrecision(10)));
  // Of the points within reach, the nearest: a vertex of the curve must not hide a measurement.
  Chart.Interaction.modes.measured ??= (chart, event) => {
    const distance = ({ element }) => Math.hypot(element.x - event.x, element.y - event.y);
    return Chart.Interaction.modes.point(chart, event, { intersect: true })
      .filter(({ element }) => element.options.hitRadius)
      .sort((a, b) => distance(a) - distance(b))
      .slice(0, 1);
  };
  const rowOf = ([found]) => found && datasets[found.datasetIndex].data[found.index].row;
  new Chart(canvas, {
    type: "scatter",
    data: { datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "measured" },
      onHover: (_, found) => (canvas.style.cursor = pick && rowOf(found) ? "pointer" : ""),
      onClick: (_, found) => pick && rowOf(found) && pick(rowOf(found)[0]),
      scales: {
        x: { type: plot.log ? "logarithmic" : "linear", title: { display: true, text: plot.x }, ticks: { maxRotation: 0, ...(plot.counts && { precision: 0 }), ...(!plot.log && { callback: short }) } },
        y: { min: plot.low, max: plot.high, title: { display: true, text: plot.y }, ticks: { includeBounds: false, callback: short } },
      },
      plugins: {
        title: { display: true, text: plot.title, padding: 0, font: { size: 14 } },
        legend: { labels: { usePointStyle: true, boxHeight: 7, filter: (item) => item.text } },
        tooltip: {
          displayColors: false,
          callbacks: { label: ({ raw }) => raw.row?.slice(1) ?? `${short(raw.x)}: ${raw.y.toPrecision(3)}` },
        },
      },
    },
  });
}
