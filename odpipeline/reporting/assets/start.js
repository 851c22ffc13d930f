
async function start() {
  const bytes = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  for (const spot of document.querySelectorAll(".fit")) {
    spot.replaceWith(fitTag(fitOf(Number(spot.dataset.precision), Number(spot.dataset.recall))));
  }
  for (const link of document.querySelectorAll("[data-family]")) {
    link.addEventListener("click", () => {
      byId(link.dataset.select).value = link.dataset.family;
      byId(link.dataset.select).dispatchEvent(new Event("change"));
    });
  }
  startClusters(data);
  await Promise.all([drawDecisions(data.decisions), ...drawExclusion(data.exclusion), startMap(data)]);
  document.body.dataset.ready = "true";
}

start();
