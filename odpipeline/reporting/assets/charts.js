
const ORIGINS_SHOWN = 20;

function drawDecisions(decisions) {
  const places = decisions.map((_, place) => place);
  const titles = { entropy: "Entropy", diversity: "Diversity", nmi: "NMI" };
  const layout = {
    height: 104 + 28 * decisions.length,
    margin: { l: 10, r: 10, t: 34, b: 64 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    yaxis: {
      tickvals: places,
      ticktext: decisions.map((row) => `${plain(row.candidate)}  `),
      range: [decisions.length - 0.5, -0.5],
      automargin: true,
      zeroline: false,
      gridcolor: colour("line"),
    },
    annotations: [],
  };
  const traces = Object.entries(titles).flatMap(([name, title], panel) => {
    const axis = panel ? panel + 1 : "";
    const domain = [panel * 0.35, panel * 0.35 + 0.3];
    layout[`xaxis${axis}`] = { domain, nticks: 4, exponentformat: "none", showgrid: false, zeroline: false, ticks: "outside", tickcolor: colour("line") };
    layout.annotations.push({ text: `<b>${title}</b>`, xref: "paper", yref: "paper", x: domain[0], y: 1, xanchor: "left", yanchor: "bottom", showarrow: false });
    const dots = (label, x, marker) => ({
      name: label, x, y: places, xaxis: `x${axis}`, mode: "markers", marker, showlegend: !panel, hovertemplate: `${label}: %{x:.6f}<extra></extra>`,
    });
    const values = (kept) => decisions.map((row) => ((row.epoch !== null) === kept ? row[name] : null));
    return [
      dots("Baseline or accepted", values(true), { size: 11, color: colour("blue") }),
      dots("Rejected", values(false), { size: 9, color: "#fff", line: { width: 2, color: colour("muted") } }),
      dots("Threshold", decisions.map((row) => row[`reference_${name}`]), { symbol: "line-ns", size: 13, line: { width: 2, color: colour("ink") } }),
    ];
  });
  return plot("decision-chart", traces, layout);
}

function drawShares(id, rows, height, sideways) {
  const places = rows.map((row, place) => (row.by === "hour" ? Number(row.label) : place));
  const [along, across] = sideways ? ["y", "x"] : ["x", "y"];
  const traces = [["cells", "pale-orange"], ["trips", "orange"]].map(([name, shade]) => ({
    type: "bar",
    orientation: sideways ? "h" : "v",
    [along]: places,
    [across]: rows.map((row) => row[`of_${name}`]),
    hovertext: rows.map((row) => `${plain(row.label)}: ${plain(percent(row[`of_${name}`]))} of ${name}`),
    hoverinfo: "text",
    marker: { color: colour(shade) },
  }));
  const labels = rows[0]?.by === "hour"
    ? { dtick: 3, tick0: 0, tickformat: "02d", ticksuffix: ":00", range: [-0.6, 23.6] }
    : { tickvals: places, ticktext: rows.map((row) => `${plain(shortened(row.label, 28))} `), autorange: sideways ? "reversed" : true };
  return plot(id, traces, {
    height,
    margin: { l: 40, r: 20, t: 10, b: 28 },
    bargap: 0.25,
    [`${along}axis`]: { ...labels, automargin: true, zeroline: false },
    [`${across}axis`]: { tickformat: ".0%", rangemode: "tozero", gridcolor: colour("line"), zerolinecolor: colour("muted"), nticks: 6 },
  });
}

function drawExclusion(exclusion) {
  if (!exclusion.length) return [];
  const by = (name) => exclusion.filter((row) => row.by === name);
  const drawOrigins = () => {
    const sign = { cells: 0, highest: -1, lowest: 1 }[byId("origin-order").value];
    const rows = by("origin").sort((a, b) => sign * (a.of_trips - b.of_trips)).slice(0, ORIGINS_SHOWN);
    return drawShares("excluded-origin", rows, 60 + 21 * rows.length, true);
  };
  byId("origin-order").addEventListener("change", drawOrigins);
  return [drawOrigins(), drawShares("excluded-hour", by("hour"), 225), drawShares("excluded-volume", by("volume"), 235)];
}
