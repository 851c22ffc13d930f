
const CLUSTERS_ON_A_PAGE = 15;

function profileRow(cluster) {
  const withheld = "None with enough travellers to be shown";
  const leaders = (list) => list.map((leader) => `${leader.name} (${percent(leader.share)})`).join(", ") || withheld;
  const peak = Math.max(...cluster.rhythm) || 1;
  const bars = cluster.rhythm.map((share) =>
    element("i", { style: `height: ${(100 * share) / peak}%`, title: share ? percent(share) : "None, or too few to show" }));
  const hours = ["00:00", "06:00", "12:00", "18:00"].map((hour) => element("span", {}, hour));
  const lines = {
    "Stands out": [cluster.distinction],
    From: [leaders(cluster.origins)],
    To: [leaders(cluster.destinations)],
    Pairs: [leaders(cluster.pairs)],
    "A real cell": [cluster.prototype ?? withheld],
    Rhythm: [element("div", { className: "rhythm" }, ...bars), element("div", { className: "hours" }, ...hours)],
  };
  const terms = Object.entries(lines).flatMap(([term, content]) => [element("dt", {}, term), element("dd", {}, ...content)]);
  return element("tr", {}, element("td", { colSpan: 10, className: "profile" }, element("dl", {}, ...terms)));
}

function clusterRow(data, cluster) {
  const figure = (value) => element("td", { className: "n" }, value ?? "");
  const opener = element("button", { type: "button", ariaExpanded: "false" }, cluster.name);
  const row = element(
    "tr",
    {},
    figure(cluster.cluster),
    element("td", {}, opener, element("small", {}, cluster.rule)),
    ...[cluster.family, about(data, cluster.trips), about(data, cluster.cells), cluster.minutes, cluster.km?.toFixed(1)].map(figure),
    ...[cluster.precision, cluster.recall].map(percent).map(figure),
    element("td", {}, fitTag(cluster.fit)),
  );
  opener.addEventListener("click", () => {
    const wasOpen = opener.ariaExpanded === "true";
    opener.ariaExpanded = String(!wasOpen);
    if (wasOpen) row.nextSibling.remove();
    else row.after(profileRow(cluster));
  });
  return row;
}

function startClusters(data) {
  const folded = (text) => text.normalize("NFD").replace(/\p{Diacritic}/gu, "").toLowerCase();
  const clusters = data.clusters.cluster.map((_, row) => {
    const cluster = Object.fromEntries(Object.entries(data.clusters).map(([name, column]) => [name, column[row]]));
    const places = [...cluster.origins, ...cluster.destinations, ...cluster.pairs].map((leader) => leader.name);
    return { ...cluster, fit: fitOf(cluster.precision, cluster.recall), words: folded([cluster.name, cluster.rule, ...places].join(" ")) };
  });
  const headings = [...document.querySelectorAll("[data-sort]")];
  const order = { key: "trips", sign: -1 };
  let first = 0;

  function draw(from) {
    first = from;
    const query = folded(byId("cluster-search").value).trim();
    const family = byId("cluster-family").value;
    const isNumber = (cluster) => query === String(cluster.cluster);
    const compare = (a, b) => order.sign * (order.key === "name" ? a.name.localeCompare(b.name) : a[order.key] - b[order.key]);
    const found = clusters
      .filter((cluster) => family === "all" || String(cluster.family) === family)
      .filter((cluster) => isNumber(cluster) || query.split(/\s+/).every((word) => cluster.words.includes(word)))
      .sort((a, b) => isNumber(b) - isNumber(a) || compare(a, b));
    const page = found.slice(first, first + CLUSTERS_ON_A_PAGE);
    byId("cluster-rows").replaceChildren(...page.map((cluster) => clusterRow(data, cluster)));
    byId("cluster-status").textContent = found.length
      ? `Clusters ${number(first + 1)} to ${number(first + page.length)} of ${number(found.length)}`
      : "No published cluster matches.";
    byId("cluster-back").disabled = !first;
    byId("cluster-next").disabled = first + page.length >= found.length;
    for (const heading of headings) {
      heading.parentNode.ariaSort = heading.dataset.sort !== order.key ? null : order.sign < 0 ? "descending" : "ascending";
    }
  }

  for (const heading of headings) {
    heading.addEventListener("click", () => {
      Object.assign(order, { key: heading.dataset.sort, sign: heading.dataset.sort === order.key ? -order.sign : -1 });
      draw(0);
    });
  }
  byId("cluster-search").addEventListener("input", () => draw(0));
  byId("cluster-family").addEventListener("change", () => draw(0));
  byId("cluster-back").addEventListener("click", () => draw(first - CLUSTERS_ON_A_PAGE));
  byId("cluster-next").addEventListener("click", () => draw(first + CLUSTERS_ON_A_PAGE));
  draw(0);
}
