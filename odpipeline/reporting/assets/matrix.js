// Flows as a matrix, for places without coordinates. It holds as many of the busiest places as can be named.

const LEAST_CELL = 10;
const SHADES = 6;
const CORNER = "From ↓  To →";

// Round numbers of trips at which the shade darkens, each about twice the one before.
function shadeLimits(most) {
  const rounds = Array.from({ length: 36 }, (_, step) => [1, 2, 5][step % 3] * 10 ** Math.floor(step / 3));
  return [0, ...rounds.filter((limit) => limit < 0.8 * most).slice(1 - SHADES)];
}

// Returns a function that shows flows in it.
function flowMatrix(frame, city, onPick) {
  const [key, readout] = [element("p", { className: "legend" }), element("p", { className: "note" })];
  const picture = shape("svg", { "aria-hidden": true });
  frame.append(key, picture, readout);
  let flows = [];

  function draw() {
    const width = frame.clientWidth;
    const letters = width < 500 ? 17 : 30;
    const ordered = city.places.filter((place) => place.order !== null);
    const margin = 8 + Math.max(textWidth(CORNER, LEAST_CELL + 1), ...ordered.map((place) => textWidth(shortened(place.name, letters), LEAST_CELL)));
    const places = ordered.slice(0, Math.floor((width - margin) / LEAST_CELL)).sort((a, b) => a.order - b.order);
    if (width < margin + LEAST_CELL) return;
    const size = Math.min(26, (width - margin) / places.length);
    const side = margin + size * places.length;
    const start = new Map(places.map((place, row) => [place, margin + row * size]));
    const shown = flows.filter((flow) => start.has(flow.origin) && start.has(flow.destination));
    const limits = shadeLimits(shown[0]?.trips ?? 0);
    const shadeOf = (step) => `shade-${step + SHADES - limits.length}`;
    const squares = Object.entries(Object.groupBy(shown, (flow) => shadeOf(limits.findLastIndex((limit) => flow.trips >= limit))));
    const square = (flow) => `M${start.get(flow.destination)},${start.get(flow.origin)}h${size - 0.7}v${size - 0.7}h${0.7 - size}z`;
    const names = places.flatMap((place) => {
      const [middle, name] = [start.get(place) + size / 2 + 3, shortened(place.name, letters)];
      return [
        shape("text", { x: margin - 5, y: middle, "text-anchor": "end" }, name),
        shape("text", { transform: `translate(${middle} ${margin - 5}) rotate(-90)` }, name),
      ];
    });
    picture.setAttribute("viewBox", `0 0 ${width} ${side}`);
    picture.replaceChildren(
      shape("rect", { x: margin, y: margin, width: side - margin, height: side - margin, class: "blank" }),
      ...squares.map(([shade, flows]) => shape("path", { d: flows.map(square).join(""), class: shade })),
      shape("text", { x: margin - 5, y: margin - 6, "text-anchor": "end", class: "corner" }, CORNER),
      ...names,
    );
    const swatch = (look, label) => element("span", {}, element("i", { className: `key ${look}` }), label);
    const range = (limit, step) => (limit ? `${number(limit)}+` : limits[step + 1] ? `under ${number(limits[step + 1])}` : "some");
    key.replaceChildren(swatch("blank", "none shown"), ...limits.map((limit, step) => swatch(shadeOf(step), `${range(limit, step)} trips`)));

    const caption = places.length < city.places.length ? `The ${places.length} busiest of ${number(city.places.length)} places.` : `All ${places.length} places.`;
    const under = (event) => [event.offsetY, event.offsetX].map((offset) => places[Math.floor((offset - margin) / size)]);
    readout.textContent = caption;
    picture.onpointermove = (event) => {
      const [origin, destination] = under(event);
      const flow = shown.find((flow) => flow.origin === origin && flow.destination === destination);
      picture.querySelector("title")?.remove();
      if (flow) picture.firstChild.after(shape("title", {}, `${origin.name} → ${destination.name}: ${number(flow.trips)} trips`));
    };
    picture.onclick = (event) => {
      const place = under(event).find(Boolean);
      if (place) onPick(place);
    };
  }

  whenResized(frame, draw);
  return (busiestFirst) => {
    flows = busiestFirst;
    draw();
  };
}
