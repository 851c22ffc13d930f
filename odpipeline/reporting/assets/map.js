// A map of flows over zones and roads. Positions are in the report's own flat grid, with y pointing south.

const LABEL_SIZE = 12;
const MOST_LABELS = 18;

// Half an arrow, on the right of the line between two places, so that the two directions lie side by side.
function halfArrow([x0, y0], [x1, y1], width) {
  const length = Math.hypot(x1 - x0, y1 - y0) || 1;
  const [dx, dy] = [(x1 - x0) / length, (y1 - y0) / length];
  const gap = Math.min(5, length / 6);
  const neck = length - gap - Math.min(5 + 1.8 * width, length / 2);
  const corners = [[gap, 0], [length - gap, 0], [neck, 1.6 * width + 2], [neck, width], [gap, width]];
  const point = ([along, across]) => `${(x0 + along * dx - (across + 0.4) * dy).toFixed(1)},${(y0 + along * dy + (across + 0.4) * dx).toFixed(1)}`;
  return corners.map(point).join(" ");
}

// Names go to the first places for which there is room, on the free side that hides the fewest others.
function placedLabels(places, at, width, height, taken, most) {
  const labels = [];
  const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
  const dots = [...places].map(at);
  const dotsUnder = (box) => dots.filter(([x, y]) => overlap(box, [x - 2, y - 2, x + 2, y + 2])).length;
  for (const place of places) {
    const [x, y] = at(place);
    if (labels.length === most || x < 0 || x > width || y < 0 || y > height) continue;
    const name = shortened(place.name, 26);
    const long = textWidth(name, LABEL_SIZE) + 6;
    const sides = [[x + 6, y - 8], [x - 6 - long, y - 8], [x - long / 2, y - 22], [x - long / 2, y + 6]];
    const free = sides
      .map(([left, top]) => [left, top, left + long, top + 16])
      .filter((box) => box[0] > 0 && box[1] > 0 && box[2] < width && box[3] < height && !taken.some((other) => overlap(box, other)));
    const box = free.sort((a, b) => dotsUnder(a) - dotsUnder(b))[0];
    if (!box) continue;
    taken.push(box);
    labels.push(shape("text", { x: box[0] + 3, y: box[1] + 12, class: "label" }, name));
  }
  return labels;
}

function scaleBar(metresPerPixel, height) {
  const power = 10 ** Math.floor(Math.log10(90 * metresPerPixel));
  const metres = power * [5, 2, 1].find((times) => times * power <= 90 * metresPerPixel);
  return [
    shape("path", { d: `M10,${height - 10}h${metres / metresPerPixel}`, class: "scale" }),
    shape("text", { x: 10, y: height - 15, class: "label" }, metres < 1000 ? `${metres} m` : `${number(metres / 1000)} km`),
  ];
}

// Returns a function that shows flows on it. With `onPick`, the map can be moved and its places chosen.
function flowMap(frame, city, onPick) {
  const located = city.places.filter((place) => place.x !== null);
  const ground = shape("g", {}, ...Object.entries(city.ground).map(([name, d]) => shape("path", { d, class: name })));
  const chosenZone = ground.appendChild(shape("path", { class: "chosen" }));
  const marks = shape("g", {});
  const picture = frame.appendChild(shape("svg", { "aria-hidden": true }, ground, marks));
  let flows = [], chosen, bounds, view, scale;

  const at = (place) => [(place.x - view.x) * scale + frame.clientWidth / 2, (place.y - view.y) * scale + frame.clientHeight / 2];

  function draw() {
    if (!view || !frame.clientHeight) return;
    const [width, height] = [frame.clientWidth, frame.clientHeight];
    scale = view.zoom * Math.min((0.82 * width) / bounds.width, (0.84 * height) / bounds.height);
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    ground.setAttribute("transform", `translate(${at({ x: 0, y: 0 })}) scale(${scale})`);
    const most = Math.max(...flows.map((flow) => flow.trips));
    const arrows = flows.toReversed().map(({ origin, destination, trips, look = "" }) => {
      const thickness = 0.8 + (Math.min(width, 700) / 80) * (trips / most);
      const style = { class: `flow ${look}`, opacity: 0.32 + 0.66 * (trips / most) ** 0.8 };
      const title = shape("title", {}, `${origin.name} → ${destination.name}: ${number(trips)} trips`);
      const [cx, cy] = at(origin);
      return origin === destination
        ? shape("circle", { cx, cy, r: 6 + thickness / 2, "stroke-width": thickness, ...style }, title)
        : shape("polygon", { points: halfArrow([cx, cy], at(destination), thickness), ...style }, title);
    });
    const ends = new Set([chosen, ...flows.flatMap((flow) => [flow.origin, flow.destination])].filter((place) => place?.x != null));
    const dots = located.filter((place) => ends.has(place) || !place.outline).map((place) => {
      const [cx, cy] = at(place);
      const [r, look] = place === chosen ? [6, "chosen"] : ends.has(place) ? [onPick ? 3 : 2, "end"] : [onPick ? 2 : 1.2, ""];
      return shape("circle", { cx, cy, r, class: `place ${look}` }, shape("title", {}, place.name));
    });
    const furniture = [[0, height - 30, 105, height], [width - 56, 0, width, onPick ? 136 : 0]];
    const named = view.zoom > 1 || !flows.length ? new Set([...ends, ...located]) : ends;
    const labels = placedLabels(named, at, width, height, furniture, onPick ? Math.min(MOST_LABELS, Math.round(width / 40)) : 4);
    marks.replaceChildren(...arrows, ...dots, ...labels, ...scaleBar(city.metres / scale, height));
  }

  function move(right, down, zoom = 1) {
    view = { x: view.x + right / scale, y: view.y + down / scale, zoom: view.zoom * zoom };
    draw();
  }

  function fit() {
    const places = flows.length ? flows.flatMap((flow) => [flow.origin, flow.destination]) : located;
    const [[x, width], [y, height]] = ["x", "y"].map((axis) => {
      const values = places.map((place) => place[axis]).sort((a, b) => a - b);
      return [(values[0] + values.at(-1)) / 2, Math.max(values.at(-1) - values[0], 1000 / city.metres)];
    });
    [bounds, view] = [{ width, height }, { x, y, zoom: 1 }];
    draw();
  }

  function placeAt(event) {
    const box = frame.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top];
    const away = (place) => Math.hypot(at(place)[0] - x, at(place)[1] - y);
    const [left, top] = at({ x: 0, y: 0 });
    const holdsIt = (place) => place.outline && pen.isPointInPath(new Path2D(place.outline), (x - left) / scale, (y - top) / scale, "evenodd");
    const nearest = located.reduce((best, place) => (away(place) < away(best) ? place : best));
    return away(nearest) < 6 ? nearest : (located.find(holdsIt) ?? (away(nearest) < 24 ? nearest : undefined));
  }

  function addControls() {
    let dragged = 0, last;
    picture.onpointerdown = (event) => { [dragged, last] = [0, event]; };
    picture.onpointermove = (event) => {
      if (!event.buttons || !last) return;
      const [right, down] = [last.clientX - event.clientX, last.clientY - event.clientY];
      [dragged, last] = [dragged + Math.hypot(right, down), event];
      if (dragged > 4) move(right, down);
    };
    picture.onpointerup = (event) => {
      const place = last && dragged <= 4 && placeAt(event);
      last = undefined;
      if (place) onPick(place);
    };
    const keys = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60], "+": [0, 0, 1.6], "-": [0, 0, 1 / 1.6] };
    frame.tabIndex = 0;
    frame.onkeydown = (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      move(...keys[event.key]);
    };
    frame.append(element(
      "div",
      { className: "zoom" },
      button("+", () => move(...keys["+"]), { ariaLabel: "Zoom in" }),
      button("−", () => move(...keys["-"]), { ariaLabel: "Zoom out" }),
      button("Fit", fit, { ariaLabel: "Fit the map to the flows" }),
    ));
  }

  if (onPick) addControls();
  whenResized(frame, draw);
  return (busiestFirst, place) => {
    flows = busiestFirst.filter((flow) => flow.origin.x !== null && flow.destination.x !== null);
    chosen = place;
    chosenZone.setAttribute("d", place?.outline ?? "");
    fit();
  };
}
