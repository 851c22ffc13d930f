"""The reports in Chromium: by mouse and keyboard, on a phone and on paper."""

import json
import math
import shutil

import numpy as np
import polars as pl
import pytest

from odpipeline_tests.support import City

A4_TEXT_WIDTH = 688
CUT_OFF = """() => [...document.querySelectorAll("body *")].filter((node) => {
  const [box, width] = [node.getBoundingClientRect(), document.documentElement.clientWidth];
  return box.width && !node.closest(".map svg") && (box.left < -1 || box.right > width + 1);
}).map((node) => node.outerHTML.slice(0, 120))"""
COLLIDING = """() => [...document.querySelectorAll(".map svg, svg.chart")].flatMap((picture) => {
  const labels = [...picture.querySelectorAll("text:not(.flag)")];
  const overlap = (a, b, start, end) => Math.min(a[end], b[end]) - Math.max(a[start], b[start]) > 2;
  const meet = (a, b) => overlap(a, b, "left", "right") && overlap(a, b, "top", "bottom");
  const boxes = labels.map((label) => label.getBoundingClientRect());
  return labels.filter((_, n) => boxes.slice(0, n).some((box) => meet(box, boxes[n]))).map((text) => text.textContent);
})"""


def assert_fits(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert (page.evaluate(CUT_OFF), page.evaluate(COLLIDING)) == ([], [])


def listed(page, table):
    return [tuple(cell.strip() for cell in row.split("\t")) for row in page.locator(f"#{table} tr").all_inner_texts()]


@pytest.mark.parametrize("name", ["2025-05", "index"])
def test_nothing_is_cut_off_and_no_labels_collide_on_a_desk_a_phone_or_paper(town, open_report, name):
    for width in (1200, 360):
        assert_fits(open_report(town, name, width))
    page = open_report(town, name, A4_TEXT_WIDTH)
    page.emulate_media(media="print")
    assert_fits(page)
    assert page.locator("nav:visible, input:visible, .zoom:visible").count() == 0
    assert page.locator("h2:visible").count() == page.locator("h2").count()


def test_users_text_stays_text_and_folders_and_brokers_are_not_named(town, open_report, hostile):
    for name in ("index", "2025-05"):
        page = open_report(town, name)
        assert page.title().startswith("<b>Town</b>: ")
        assert page.locator("img, header b, a[href=x]").count() == 0
    page.fill("#place-search", "駅")
    page.keyboard.press("Enter")
    assert page.text_content("#place-name") == hostile
    assert page.locator("img, a[href=x]").count() == 0
    assert not [word for word in ("private-folder", "broker.invalid", str(town.root)) if word in page.content()]


def test_the_keyboard_reaches_every_control_and_works_them(town, open_report):
    page = open_report(town)
    controls = page.locator(":is(a, button:enabled, input, select, [tabindex='0']):visible").count()
    page.evaluate("window.reached = new Set(); addEventListener('focusin', (event) => reached.add(event.target))")
    for _ in range(controls):
        page.keyboard.press("Tab")
    assert page.evaluate("reached.size") == controls

    page.focus("#flow-period")
    page.keyboard.press("ArrowDown")
    mornings = town.sql(
        """SELECT (5 * round(count(*) / 5))::INT FROM transitions
           WHERE month = '2025-05' AND hour(timezone('Europe/Madrid', departed_at)) BETWEEN 6 AND 11
           GROUP BY origin, destination ORDER BY 1 DESC LIMIT 12"""
    )
    assert [trips for _, trips in listed(page, "flow-list")] == [f"{trips:,}" for (trips,) in mornings]

    dot = page.locator("#flow-picture .place").first
    page.focus("#flow-picture")
    before = float(dot.get_attribute("cx"))
    page.keyboard.press("ArrowLeft")
    assert float(dot.get_attribute("cx")) == pytest.approx(before + 60)

    page.locator("#flow-list button").first.press("Enter")
    assert page.evaluate("document.activeElement.textContent") == page.locator("#flow-list button").first.text_content()
    assert page.evaluate("document.activeElement.id") == "place-name"


def test_a_place_is_found_by_name_or_on_the_map_with_its_flows_and_days(town, open_report):
    page = open_report(town, "2025-04")
    page.fill("#place-search", "alamo")
    page.keyboard.press("Enter")
    assert page.text_content("#place-name") == "Álamo"

    dot = page.locator("#flow-picture .place", has_text="Elm")
    dot.click(force=True)
    assert page.text_content("#place-name") == "Elm"
    for table, here, there in (("place-out", "origin", "destination"), ("place-in", "destination", "origin")):
        partners = town.sql(
            f"""SELECT count(*) FROM transitions WHERE month = '2025-04' AND {here} = 's4'
                GROUP BY {there} ORDER BY 1 DESC LIMIT 6"""
        )
        assert [trips for _, trips in listed(page, table)] == [f"{trips:,}" for (trips,) in partners]
    assert page.locator("#place-days li").all_inner_texts() == ["Not in use on 8 and 9 April"]
    (at_eight,) = town.sql(
        """SELECT 5 * round(count(*) / 5) / 30 FROM transitions
           WHERE month = '2025-04' AND origin = 's4' AND hour(timezone('Europe/Madrid', departed_at)) = 8"""
    )[0]
    assert page.locator("#place-hours .column").nth(8).text_content() == f"08:00, {at_eight:.3g} trips a day"


def test_a_familys_link_shows_its_flows_on_the_map(town, open_report):
    page = open_report(town)
    link = page.locator("a[data-family]").last
    link.click()
    flows = town.sql(
        f"""SELECT trips::INT FROM pair_families
            WHERE month = '2025-05' AND family = {link.get_attribute("data-family")} ORDER BY 1 DESC"""
    )
    assert [trips for _, trips in listed(page, "flow-list")] == [f"{trips:,}" for (trips,) in flows[:12]]
    assert page.locator("#flow-picture .flow").count() == min(len(flows), 60)


def test_the_first_screen_has_five_sentences_and_the_chart(town, tmp_path, open_report):
    city = City(shutil.copytree(town.root, tmp_path / "town"))
    city.materialise("report", month="2025-05")
    page = open_report(city)
    assert page.locator(".headlines li").count() == 5
    summary = page.locator("#summary").bounding_box()
    assert summary["y"] + summary["height"] < page.viewport_size["height"]


def test_without_coordinates_or_clusters_there_is_a_matrix_in_which_a_line_is_a_block(city, open_report):
    lines = ("ACE", "BDF")
    rows = [
        f"{origin},{destination},2025-05-{day:02} {hour:02}:00,{20 + ord(origin) % 7}"
        for line in lines
        for origin in line
        for destination in line.replace(origin, "")
        for day, hour in ((5, 8), (5, 9), (6, 8), (6, 9))
    ]
    city.write("data/raw/may.csv", "origin,destination,time,count\n" + "\n".join(rows) + "\n")
    city.configure('kind = "counts"').compute()
    assert city.facts("hdbscan_mask")["k"] < 2
    page = open_report(city, width=360)
    assert_fits(page)
    names = page.locator(".matrix text[text-anchor=end]:not(.corner)").all_text_contents()
    assert {"".join(sorted(half)) for half in (names[:3], names[3:])} == set(lines)
    assert page.locator(".map, .family, #clusters").count() == 0
    assert "no distinct families" in page.inner_text("#families")
    assert page.locator("#discovery .warning").is_visible()
    page.locator(".matrix text[text-anchor=end]", has_text="D").click()
    assert page.text_content("#place-name") == "D"


def test_a_month_that_is_all_withheld_names_no_count_but_its_total(tiny, open_report):
    tiny.add_settings("[privacy]\nmin_devices = 100000")
    tiny.compute()
    page = open_report(tiny)
    trips = tiny.one("SELECT count(*) FROM transitions")
    assert page.locator(".headlines li").all_inner_texts() == [f"{trips:,} trips were recorded on 31 days."]
    assert page.locator(".flow, .family, #flow-list tr").count() == 0
    assert "withheld" in page.inner_text("#place-summary")


def test_two_thousand_zones_with_detailed_outlines_stay_under_ten_megabytes(city, open_report):
    random, zones = np.random.default_rng(0), 2_000
    turn = np.linspace(0, 2 * math.pi, 100, endpoint=False)

    def zone(number):
        radius = random.uniform(0.002, 0.004, len(turn))
        ring = np.c_[number % 50 / 100 + radius * np.cos(turn), 40 + number // 50 / 100 + radius * np.sin(turn)]
        outline = {"type": "Polygon", "coordinates": [[*ring.round(6).tolist(), ring[0].round(6).tolist()]]}
        return {"type": "Feature", "properties": {"zone": f"z{number}"}, "geometry": outline}

    city.write("zones.geojson", json.dumps({"type": "FeatureCollection", "features": list(map(zone, range(zones)))}))
    size = 20_000
    counts = pl.DataFrame(
        {end: [f"z{number}" for number in random.integers(zones, size=size)] for end in ("origin", "destination")}
        | {"time": [f"2025-05-05 {hour:02}:00" for hour in random.integers(24, size=size)]}
        | {"count": random.integers(16, 5_000, size)}
    )
    city.write("data/raw/may.csv", counts.write_csv())
    city.configure('kind = "counts"', '[zones]\npath = "zones.geojson"\n[enrichment]\ncandidates = []').compute()
    assert (city.root / "data/reports/2025-05.html").stat().st_size < 10e6
    page = open_report(city)
    assert page.locator("#flow-picture .zones").get_attribute("d").count("M") == zones
    page.fill("#place-search", "z1999")
    page.keyboard.press("Enter")
    assert (page.text_content("#place-name"), len(listed(page, "place-out"))) == ("z1999", 6)
