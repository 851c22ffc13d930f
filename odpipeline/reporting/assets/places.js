// One place at a time: its flows in and out, its hours and its unusual days.

const PLACES_OFFERED = 8;
const PARTNERS_LISTED = 6;
const PARTNERS_DRAWN = 15;

// The page holds these charts empty. They share one scale.
function fillHours(place) {
  const charts = [...byId("place-hours").querySelectorAll("svg")];
  const hours = place.hours ?? [];
  byId("place-hours").hidden = !hours.some(Boolean);
  charts.forEach((chart, index) => {
    chart.querySelectorAll(".level").forEach((label, step) => { label.textContent = place.levels?.[step]; });
    chart.querySelectorAll(".column").forEach((column, hour) => {
      const trips = hours[24 * index + hour];
      const height = trips ? (100 * trips) / place.top : 0;
      column.setAttribute("y", `${100 - height}%`);
      column.setAttribute("height", `${height}%`);
      column.firstChild.textContent = `${String(hour).padStart(2, "0")}:00, ${trips ? `${trips} trips a day` : "none or withheld"}`;
    });
  });
}

// Returns a function that opens a place.
function startPlaces(city) {
  const search = byId("place-search");
  const showOnMap = city.hasMap && flowMap(byId("place-map"), city, show);

  function show(place) {
    byId("place-name").textContent = place.name;
    byId("place-summary").textContent = place.summary;
    const drawn = [["origin", "destination", "out"], ["destination", "origin", "in"]].flatMap(([here, there, look]) => {
      const flows = (city.flows.all ?? []).filter((flow) => flow[here] === place).slice(0, PARTNERS_DRAWN);
      const link = (other) => button(other.name, () => open(other), { className: "link" });
      const rows = flows.slice(0, PARTNERS_LISTED).map((flow) => rankedRow([link(flow[there])], flow.trips, flows[0].trips));
      byId(`place-${look}`).replaceChildren(...(rows.length ? rows : [noticeRow("No flow is busy enough to be shown.")]));
      return flows.map((flow) => ({ ...flow, look }));
    });
    if (showOnMap) showOnMap(drawn.sort((a, b) => b.trips - a.trips), place);
    fillHours(place);
    byId("place-days").replaceChildren(...(place.days ?? ["None, or none with enough trips to be shown."]).map((day) => element("li", {}, day)));
  }

  function open(place) {
    show(place);
    byId("place-name").focus({ preventScroll: true });
    byId("places").scrollIntoView();
  }

  function offer() {
    const isExact = (place) => place.words === folded(search.value.trim());
    const found = city.places.filter((place) => hasWords(place.words, search.value)).sort((a, b) => isExact(b) - isExact(a));
    const choices = found.slice(0, PLACES_OFFERED).map((place) => button(place.name, () => show(place)));
    byId("place-choices").replaceChildren(...(choices.length ? choices : ["No place has that name."]));
  }

  search.addEventListener("input", offer);
  search.addEventListener("keydown", (event) => event.key === "Enter" && byId("place-choices").querySelector("button")?.click());
  offer();
  show(city.places[0]);
  return open;
}
