// The table of clusters, to search, sort and open.

const CLUSTERS_ON_A_PAGE = 12;

function profileRow(cluster) {
  const percent = (share) => (share === null ? "withheld" : share > 0 && share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);
  const leaders = (list) => list.map((leader) => `${leader.name} (${percent(leader.share)})`).join(", ") || "withheld";
  const hour = (part) => String((24 * part) / cluster.rhythm.length).padStart(2, "0");
  const hours = cluster.rhythm.flatMap((share, part) => (share ? [`${hour(part)}–${hour(part + 1)} h (${percent(share)})`] : []));
  const lines = { From: leaders(cluster.origins), To: leaders(cluster.destinations), Flows: leaders(cluster.pairs), Hours: hours.join(", ") || "withheld" };
  const terms = Object.entries(lines).flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]);
  return element("tr", {}, element("td", { colSpan: 7, className: "profile" }, element("dl", {}, ...terms)));
}

function clusterRow(cluster, headings) {
  const figures = headings.slice(1).map((heading) => {
    const cell = element("td", { className: "n" }, cluster[heading.dataset.sort]?.toLocaleString("en") ?? "");
    cell.dataset.label = heading.textContent;
    return cell;
  });
  const toggle = () => {
    const wasOpen = opener.ariaExpanded === "true";
    opener.ariaExpanded = String(!wasOpen);
    if (wasOpen) row.nextSibling.remove();
    else row.after(profileRow(cluster));
  };
  const opener = button(cluster.name, toggle, { className: "link", ariaExpanded: "false" });
  const row = element("tr", {}, element("th", { scope: "row" }, opener), ...figures);
  return row;
}

function startClusters(rows) {
  const clusters = rows.map((cluster) => {
    const places = [...cluster.origins, ...cluster.destinations, ...cluster.pairs].map((leader) => leader.name);
    return { ...cluster, words: folded([cluster.name, ...places].join(" ")) };
  });
  const headings = [...document.querySelectorAll("[data-sort]")];
  const order = { key: "trips", sign: -1 };
  let first = 0;

  function draw(from) {
    first = from;
    const query = byId("cluster-search").value.trim();
    const family = byId("cluster-family").value;
    const isNumber = (cluster) => query === String(cluster.cluster);
    const compare = (a, b) => order.sign * (order.key === "name" ? a.name.localeCompare(b.name) : a[order.key] - b[order.key]);
    const found = clusters
      .filter((cluster) => family === "all" || String(cluster.family) === family)
      .filter((cluster) => isNumber(cluster) || hasWords(cluster.words, query))
      .sort((a, b) => isNumber(b) - isNumber(a) || compare(a, b));
    const page = found.slice(first, first + CLUSTERS_ON_A_PAGE);
    byId("cluster-rows").replaceChildren(...page.map((cluster) => clusterRow(cluster, headings)));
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
