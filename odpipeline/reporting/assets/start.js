// Unpacks the report's data and starts each section that the page has.

async function start() {
  const bytes = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const places = rowsOf(data.places).map((place) => ({ ...place, words: folded(place.name) }));
  const between = (flow) => ({ ...flow, origin: places[flow.origin], destination: places[flow.destination] });
  const flows = Object.fromEntries(Object.entries(data.flows).map(([period, columns]) => [period, rowsOf(columns).map(between)]));
  const zones = places.map((place) => place.outline ?? "").join("");
  const city = { places, flows, hasMap: data.metres !== null, metres: data.metres, ground: { zones: zones + data.ground.zones, ...data.ground.roads } };
  const openPlace = byId("place-search") && startPlaces(city);
  if (byId("flow-picture")) startFlows(city, openPlace);
  if (byId("cluster-rows")) startClusters(rowsOf(data.clusters));
  document.body.dataset.ready = "true";
}

start();
