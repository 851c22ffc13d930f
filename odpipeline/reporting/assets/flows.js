// The flows of the whole city, by period and family, and each family's own small map.

const FLOWS_LISTED = 12;
const FLOWS_OF_A_FAMILY = 40;

function startFlows(city, openPlace) {
  const [period, family, count] = ["period", "family", "count"].map((name) => byId(`flow-${name}`));
  const show = (city.hasMap ? flowMap : flowMatrix)(byId("flow-picture"), city, openPlace);
  const link = (place) => button(place.name, () => openPlace(place), { className: "link" });
  const ofFamily = (flows, chosen) => flows.filter((flow) => chosen === "all" || String(flow.family) === chosen);

  function draw() {
    const flows = ofFamily(city.flows[period.value] ?? [], family.value);
    show(count ? flows.slice(0, count.value) : flows);
    const rows = flows.slice(0, FLOWS_LISTED).map((flow) => rankedRow([link(flow.origin), " → ", link(flow.destination)], flow.trips, flows[0].trips));
    byId("flow-list").replaceChildren(...(rows.length ? rows : [noticeRow("No flow of this selection is busy enough to be shown.")]));
  }

  for (const control of [period, family, count]) control?.addEventListener("change", draw);
  for (const opener of document.querySelectorAll("a[data-family]")) {
    opener.addEventListener("click", () => {
      [period.value, family.value] = ["all", opener.dataset.family];
      draw();
    });
  }
  for (const frame of document.querySelectorAll(".map[data-family]")) {
    flowMap(frame, city)(ofFamily(city.flows.all, frame.dataset.family).slice(0, FLOWS_OF_A_FAMILY));
  }
  draw();
}
