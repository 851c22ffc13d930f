
const MAP_HEIGHT = 600;
const WIDEST_LINE = 9;
const INK_IN_SQUARE_PIXELS = 26000;
const KM_PER_DEGREE = 111.2;

// Kilometres from the first placed sensor; or, where none is placed, a circle.
function positionsOf(sensors) {
  const anchor = sensors.find((sensor) => sensor.lat !== null);
  return sensors.map((sensor, place) => {
    const angle = (2 * Math.PI * place) / sensors.length;
    if (!anchor) return [Math.sin(angle), Math.cos(angle)];
    if (sensor.lat === null) return null;
    const east = ((sensor.lon - anchor.lon + 540) % 360) - 180;
    return [east * KM_PER_DEGREE * Math.cos((anchor.lat * Math.PI) / 180), (sensor.lat - anchor.lat) * KM_PER_DEGREE];
  });
}

// Each line bows to its right, so that the two directions of a pair lie apart.
function curve([x0, y0], [x1, y1]) {
  return Array.from({ length: 11 }, (_, step) => {
    const along = step / 10;
    const bow = 0.36 * along * (1 - along);
    return [x0 + along * (x1 - x0) + bow * (y1 - y0), y0 + along * (y1 - y0) - bow * (x1 - x0)];
  });
}

// The width of a line per trip: less where many long, busy flows would blot the map.
function widthPerTrip(flows, pixelsPerUnit) {
  const length = ({ points }) => pixelsPerUnit * Math.hypot(points[10][0] - points[0][0], points[10][1] - points[0][1]);
  const ink = flows.reduce((sum, flow) => sum + flow.trips * length(flow), 0);
  return Math.min(WIDEST_LINE / flows[0]?.trips, INK_IN_SQUARE_PIXELS / ink);
}

// A trace has one width, so the flows are gathered by theirs.
function flowTraces(flows, scale, shade, opacity) {
  const widthOf = (flow) => Math.max(0.75, Math.round(4 * scale * flow.trips) / 4);
  const lines = [...new Set(flows.map(widthOf))].reverse().map((width) => {
    const points = flows.filter((flow) => widthOf(flow) === width).flatMap((flow) => [...flow.points, [null, null]]);
    const faded = opacity * (0.65 + (0.35 * width) / WIDEST_LINE);
    return { x: points.map(([x]) => x), y: points.map(([, y]) => y), mode: "lines", line: { width, color: shade }, opacity: faded, hoverinfo: "skip" };
  });
  const heading = ({ points }) => (Math.atan2(points[6][0] - points[4][0], points[6][1] - points[4][1]) * 180) / Math.PI;
  const arrows = {
    x: flows.map((flow) => flow.points[5][0]),
    y: flows.map((flow) => flow.points[5][1]),
    mode: "markers",
    marker: { symbol: "triangle-up", angle: flows.map(heading), size: flows.map((flow) => 5 + 1.3 * widthOf(flow)), color: shade, opacity: 0.8 * opacity, line: { width: 0 } },
    hovertext: flows.map((flow) => `${plain(flow.name)}<br>${flow.words}`),
    hoverinfo: "text",
  };
  return [...lines, arrows];
}

// Names for the busiest places in view, where they do not collide.
function placeLabels(places, sensors, positions, pixelsPerUnit) {
  const labelled = [];
  for (const place of new Set(places)) {
    const [x, y] = positions[place];
    const text = plain(shortened(sensors[place].name, 24));
    const isApart = (other) =>
      Math.abs(other.x - x) * pixelsPerUnit > 3.2 * (text.length + other.text.length) || Math.abs(other.y - y) * pixelsPerUnit > 28;
    if (labelled.length < 14 && labelled.every(isApart)) {
      labelled.push({ x, y, text, showarrow: false, yshift: 13, bgcolor: "rgba(255,255,255,0.85)", borderpad: 0, font: { size: 11 } });
    }
  }
  return labelled;
}

function frameOf(places, positions) {
  const points = places.length > 6 ? places.map((place) => positions[place]) : positions.filter(Boolean);
  const [x, y] = [0, 1].map((axis) => [Math.min, Math.max].map((extreme) => extreme(...points.map((point) => point[axis]))));
  const width = byId("map-chart").clientWidth;
  const pixelsPerUnit = Math.min((width - 150) / (x[1] - x[0] || 0.1), (MAP_HEIGHT - 90) / (y[1] - y[0] || 0.1));
  const axis = ([low, high], pixels) => ({ visible: false, range: [-1, 1].map((side) => (low + high + (side * pixels) / pixelsPerUnit) / 2) });
  return { pixelsPerUnit, xaxis: axis(x, width), yaxis: { ...axis(y, MAP_HEIGHT), scaleanchor: "x" } };
}

function scaleBar({ pixelsPerUnit, xaxis, yaxis }) {
  const km = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100].find((length) => length * pixelsPerUnit > 60) ?? 200;
  const [x, y] = [xaxis.range[0], yaxis.range[0]].map((edge) => edge + 16 / pixelsPerUnit);
  const line = { color: colour("muted"), width: 2 };
  return { x: [x, x + km], y: [y, y], mode: "lines+text", text: [`${km} km`, ""], textposition: "top right", line, hoverinfo: "skip" };
}

function startMap(data) {
  const positions = positionsOf(data.sensors);
  const placed = data.sensors.map((sensor, place) => ({ ...sensor, place, at: positions[place] })).filter((sensor) => sensor.at);
  const controls = ["family", "period", "count", "excluded"].map((name) => byId(`map-${name}`));
  const [family, period, count, excluded] = controls;
  const viewOf = (group) => data.views[`${period.value}|${group}`] ?? { count: 0, flows: [] };

  const flowsOf = (group) =>
    viewOf(group).flows.slice(0, Number(count.value)).map(([origin, destination, trips, excludedTrips]) => {
      const figure = group === "all" ? number(trips) : about(data, trips);
      const aside = group === "all" && excludedTrips ? `; excluded, rounded: ${about(data, excludedTrips)}` : "";
      return {
        ends: [origin, destination],
        name: `${data.sensors[origin].name} → ${data.sensors[destination].name}`,
        points: positions[origin] && positions[destination] && curve(positions[origin], positions[destination]),
        trips,
        figure,
        words: `${figure} ${group === "0" ? "excluded trips" : "trips"}${aside}`,
        isExcluded: group === "0" || (group === "all" && excluded.checked && 2 * excludedTrips > trips),
      };
    });

  function describe(listed) {
    const published = viewOf(family.value).count;
    const keys = { all: excluded.checked ? ["Other flows", "Mostly excluded"] : ["All trips"], 0: [null, "Excluded trips"] };
    const words = keys[family.value] ?? [`Family ${family.value}`, excluded.checked && "Excluded, to their own scale"];
    const key = (look, place) => (words[place] ? [element("span", { className: `key ${look}` }), words[place]] : []);
    byId("map-key").replaceChildren(...["flow", "excluded"].flatMap(key));
    byId("map-status").textContent = published
      ? `${number(listed.length)} of ${number(published)} published flows. The busiest:`
      : "No flow of this selection is busy enough to be published.";
    const row = (flow) => element("tr", {}, element("td", {}, flow.name), element("td", { className: "n" }, flow.figure));
    byId("map-list").replaceChildren(...listed.slice(0, 10).map(row));
  }

  function draw() {
    const listed = flowsOf(family.value);
    const isOneFamily = !["all", "0"].includes(family.value);
    const [flows, behind] = [listed, isOneFamily && excluded.checked ? flowsOf("0") : []].map((all) => all.filter((flow) => flow.points));
    const dots = {
      x: placed.map((sensor) => sensor.at[0]),
      y: placed.map((sensor) => sensor.at[1]),
      mode: "markers",
      marker: { size: placed.length > 300 ? 3 : 7, color: colour("ink"), line: { width: placed.length > 300 ? 0 : 1, color: "#fff" } },
      hovertext: placed.map((sensor) => plain(sensor.name)),
      hoverinfo: "text",
    };
    // In a sparse month a family has few flows that may be shown, but its leading origins still place it.
    const leaders = placed.filter((sensor) => data.origins[family.value]?.some((leader) => leader.name === sensor.name));
    const rings = {
      x: leaders.map((sensor) => sensor.at[0]),
      y: leaders.map((sensor) => sensor.at[1]),
      mode: "markers",
      marker: { symbol: "circle-open", size: 16, color: colour("blue"), line: { width: 2 } },
      hoverinfo: "skip",
    };
    const endsOf = (some) => some.flatMap((flow) => flow.ends);
    const places = [...leaders.map((sensor) => sensor.place), ...endsOf(flows)];
    const frame = frameOf([...places, ...endsOf(behind)], positions);
    const scale = widthPerTrip(flows, frame.pixelsPerUnit);
    const layers = [
      ...flowTraces(behind, widthPerTrip(behind, frame.pixelsPerUnit), colour("orange"), 0.3),
      ...flowTraces(flows.filter((flow) => flow.isExcluded), scale, colour("orange"), 0.9),
      ...flowTraces(flows.filter((flow) => !flow.isExcluded), scale, colour("blue"), 0.9),
    ];
    describe(listed);
    return plot("map-chart", [...layers, rings, dots, ...(placed[0].lat === null ? [] : [scaleBar(frame)])], {
      height: MAP_HEIGHT,
      margin: { l: 0, r: 0, t: 0, b: 0 },
      plot_bgcolor: colour("wash"),
      dragmode: "zoom",
      xaxis: frame.xaxis,
      yaxis: frame.yaxis,
      annotations: placeLabels(places, data.sensors, positions, frame.pixelsPerUnit),
    }, { showTips: false, doubleClick: "reset" });
  }

  for (const control of controls) control.addEventListener("change", draw);
  return draw();
}
