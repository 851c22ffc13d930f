"""Every number in the reports' sentences, recounted from the catalogue."""

import json
import re
from datetime import date

import pytest

LOCAL = "timezone('Europe/Madrid', departed_at)"
APRIL, MAY = "2025-04", "2025-05"


def about(value):
    return f"{float(f'{value:.3g}'):,.0f}"


def against(value, usual):
    return f"{abs(value / usual - 1):.0%} {'more' if value > usual else 'fewer'}"


def to_five(trips):
    return 5 * round(trips / 5)


class Recount:
    """Writes a month's sentences afresh. Counts come from the transitions, and estimates from their own tables."""

    def __init__(self, city, month):
        self.city, self.month = city, month
        self.names = dict(self.rows("SELECT sensor, name FROM sensors WHERE {month}"))
        self.trips = dict(self.rows(f"SELECT {LOCAL}::DATE, count(*) FROM transitions WHERE {{month}} GROUP BY 1"))
        self.total = sum(self.trips.values())
        self.complete = sorted(set(self.trips) - {date(2025, 5, 29)})
        self.rest = [day for day in self.complete if day.weekday() > 4 or f"{day:%m-%d}" in ("04-18", "05-01")]
        self.working = [day for day in self.complete if day not in self.rest]
        self.ordinary = [day for day in self.working if day != date(2025, 5, 14)]
        self.flows = self.rows(
            "SELECT origin, destination, count(*) FROM transitions WHERE {month} GROUP BY ALL ORDER BY 3 DESC, 1, 2"
        )

    def rows(self, query):
        return self.city.sql(query.format(month=f"month = '{self.month}'"))

    def mean(self, days):
        return sum(to_five(self.trips[day]) for day in days) / len(days)

    @property
    def a_day(self):
        return sum(self.trips[day] for day in self.complete) / len(self.complete)

    def volume(self):
        return (
            f"{self.total:,} trips were recorded on {len(self.trips)} days: about {about(self.mean(self.working))} "
            f"on a working day and {about(self.mean(self.rest))} on a weekend day or holiday."
        )

    def holiday(self, name, day):
        trips, usual = self.mean([day]), self.mean([one for one in self.ordinary if abs(one - day).days <= 7])
        return (
            f"{name} ({day:%A} {day.day} {day:%B}) had about {trips:,.0f} trips, "
            f"{against(trips, usual)} than a usual working day around then ({about(usual)})."
        )

    def whereabouts(self):
        origin, destination, trips = self.flows[0]
        route = f"from {self.names[origin]} to {self.names[destination]}"
        yield f"The busiest flow was {route}, with {trips:,} trips in the month."
        shown = [trips for *_, trips in self.flows if trips >= 16]
        yield f"{len(shown)} flows can be shown, with {share(sum(shown) / self.total)} of all trips."
        yield f"The ten busiest carry {sum(shown[:10]) / self.total:.0%}."
        ends = {
            place: [safe_total([flow[2] for flow in self.flows if flow[end] == place]) for end in (0, 1)]
            for place in self.names
        }
        place = max(ends, key=lambda place: sum(ends[place]))
        out, back = map(to_five, ends[place])
        trips = f"{out:,} departures and {back:,} arrivals"
        yield f"The busiest place was {self.names[place]}, with about {trips}."
        yield f"Departures in the month: {out:,}."
        yield f"Arrivals: {back:,}."

    def peaks(self):
        for words, days in (("working days", self.working), ("weekends and holidays", self.rest)):
            listed = ", ".join(f"DATE '{day}'" for day in days)
            ((hour, trips),) = self.rows(
                f"""SELECT hour({LOCAL}), count(*) FROM transitions WHERE {LOCAL}::DATE IN ({listed})
                    GROUP BY 1 ORDER BY 2 DESC LIMIT 1"""
            )
            when = f"{hour:02}:00\N{EN DASH}{hour + 1:02}:00"
            yield f"On {words} the busiest hour was {when}, with about {about(to_five(trips) / len(days))} trips."

    def families(self):
        families = self.rows(
            """SELECT name, count(*) FROM transitions JOIN pair_families USING (month, origin, destination)
               JOIN cluster_families USING (month, family) WHERE {month} GROUP BY family, name ORDER BY 2 DESC"""
        )
        yield (
            f"Flows follow {len(families)} daily rhythms; the most travelled, “{families[0][0]}”, "
            f"carries {families[0][1] / self.total:.0%} of all trips."
        )
        for _, trips in families:
            yield f"It carries {trips / self.total:.0%} of all trips ({to_five(trips):,})."

    def effects(self, table="effects WHERE {month} AND"):
        steps = {
            "rain": lambda per: f"A rise of {per:g} in “rain_mm” went with {{}} trips",
            "straight_distance": lambda per: f"Each extra {per / 1000:g} km in a straight line went with {{}} trips",
            "day_type": lambda per: "A {} had {} trips than a weekday",
        }
        for candidate, feature, per, change, low, high, compared, units, resampled in self.rows(
            f"""SELECT candidate, feature, per, change_pct, low_pct, high_pct, compared, units, resampled
                FROM {table} change_pct IS NOT NULL"""
        ):
            interval = f"(95% interval {signed(low)} to {signed(high)})."
            which = ["weekend day" if "weekend" in feature else "holiday"] if candidate == "day_type" else []
            size = against(100 + change, 100) if low * high > 0 else "no clear change in"
            yield f"{steps[candidate](per).format(*which, size)} {interval}"
            yield f"Comparing {compared}, over {units} {resampled.replace('sensors', 'places')}."

    def method(self):
        for of, verdict, ari in self.rows('SELECT "of", verdict, ari FROM recurrence WHERE {month} AND ari NOT NULL'):
            yield f"The {of} {verdict} between two random halves of the month's trips (agreement {ari:.2f}, where 1"
        ((k, cells, retained, excluded_trips),) = self.rows(
            """SELECT count(DISTINCT label) FILTER (retained), count(*), count(*) FILTER (retained),
                      sum(trips) FILTER (NOT retained)::INT
               FROM hdbscan_mask JOIN od_tensor USING (month, cell_id) WHERE {month}"""
        )
        yield f"HDBSCAN found {k} clusters among {cells:,} cells"
        if retained < cells:
            shares = f"{share(1 - retained / cells)}, which hold {share(excluded_trips / self.total)}"
            yield f"It retained {retained:,} and excluded {shares} of the trips."
        ((clusters,),) = self.rows("SELECT count(*) FROM cluster_profiles WHERE {month} AND devices >= 16")
        yield f"The table holds {clusters} clusters"
        yield "No figure is shown that rests on fewer than 16 trips."
        yield "An hour is shown only if the month has at least 16 trips in it."
        yield "Other counts are rounded to 5,"

    def of_any_month(self):
        return [self.volume(), *self.whereabouts(), *self.peaks(), *self.families(), *self.effects(), *self.method()]


def safe_total(flows):
    """Withheld flows count only if they reach the threshold without their largest."""
    withheld = sorted(trips for trips in flows if trips < 16)
    return sum(flows) - (sum(withheld) if sum(withheld[:-1]) < 16 else 0)


def share(part):
    return "under 1%" if part < 0.005 else "over 99%" if 0.995 <= part < 1 else f"{part:.0%}"


def signed(percent):
    return f"{percent:+.{0 if abs(percent) >= 1 else 1}f}%".replace("-", "\N{MINUS SIGN}")


def assert_says_only(page, expected):
    """The page has each of these sentences, and no other with a figure in it."""
    prose = "main :is(p:not(.legend, :has(#cluster-status)), li:not(#place-days li)), #effects td:has(+ .picture)"
    lines = (line for text in page.locator(prose).all_inner_texts() for line in text.splitlines())
    sentences = {sentence for line in lines for sentence in re.split(r"(?<=\.) (?=[A-Z\d]|Show)", line.strip())}
    fixed = ("A variable is accepted if", "ARI and NMI are 1", "There are no results for March")
    unchecked = [one for one in sentences if re.search(r"\d", one) and not one.startswith((*expected, *fixed))]
    unsaid = [one for one in expected if not any(sentence.startswith(one) for sentence in sentences)]
    assert (sorted(unchecked), unsaid) == ([], [])


@pytest.fixture(scope="module")
def april(town):
    return Recount(town, APRIL)


@pytest.fixture(scope="module")
def may(town):
    return Recount(town, MAY)


def large_loss(april):
    ((lost,),) = april.rows("SELECT rows FROM dropped WHERE {month} AND reason = 'too_long'")
    rows = april.total + lost
    return f"{lost / rows:.0%} of the {rows:,} records are left out of every figure: {lost:,} take too long."


def test_a_month_with_a_large_loss_new_stations_and_a_holiday(town, open_report, april):
    before, after = ([day for day in april.ordinary if (day.day >= 14) == late] for late in (False, True))
    page = open_report(town, APRIL)
    assert_says_only(
        page,
        [
            large_loss(april),
            f"3 places came into use on Monday 14 April, and an ordinary working day went from "
            f"about {about(april.mean(before))} trips to {about(april.mean(after))}.",
            april.holiday("Good Friday", date(2025, 4, 18)),
            *april.of_any_month(),
        ],
    )
    assert large_loss(april) in page.locator("main > :first-child > :first-child").inner_text()


def of_may_alone(april, may):
    ((expected,),) = may.rows("SELECT expected FROM daily_trips WHERE day = '2025-05-14'")
    fair = may.mean([date(2025, 5, 14)])
    return [
        "There is no data for 2 of the month's 31 days (30 and 31 May).",
        "Totals cover the other 29.",
        "There is almost no data on 29 May.",
        f"There were about {about(may.a_day)} trips a day, {against(may.a_day, april.a_day)} than in April 2025 "
        f"({about(april.a_day)}).",
        f"The one unusual day was Wednesday 14 May, with about {fair:,.0f} trips, "
        f"{against(fair, to_five(expected))} than expected.",
        may.holiday("Labor Day", date(2025, 5, 1)),
    ]


def test_a_month_with_a_gap_a_fair_and_a_flow_that_was_withheld_before(town, open_report, april, may):
    before, now = ({flow[:2]: flow[2] for flow in month.flows}.get(("s7", "s0"), 0) for month in (april, may))
    assert before < 16
    assert_says_only(
        open_report(town, MAY),
        [
            *of_may_alone(april, may),
            f"The flow that changed most was from Heath to Álamo: from under 16 to {now} trips in the month.",
            "April 2025 has 30 days with data, and May 2025 has 29.",
            *may.of_any_month(),
        ],
    )


def test_the_index_repeats_the_latest_month_and_compares_complete_days(town, open_report, april, may):
    page = open_report(town, "index")
    latest = open_report(town, MAY).locator(".notices li, .headlines li").all_inner_texts()
    assert page.locator("#summary :is(.warning, li)").all_inner_texts() == latest
    span = f"{april.total + may.total:,} trips were recorded on 59 days, from April 2025 to May 2025."
    assert page.locator("#summary .lead").inner_text() == span
    change = signed(100 * (may.a_day / april.a_day - 1))
    assert [row.split("\t")[:4] for row in page.locator("#months tbody tr").all_inner_texts()] == [
        ["May 2025", f"{may.total:,}", f"{may.a_day:,.0f}", change],
        ["April 2025", f"{april.total:,}", f"{april.a_day:,.0f}", ""],
    ]
    pooled = "\n".join(page.locator("#effects td:nth-child(2)").all_inner_texts())
    assert sorted(filter(None, pooled.splitlines())) == sorted(may.effects("pooled_effects WHERE"))
    assert large_loss(april) in page.locator("#quality").inner_text()
    links = page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert all((town.root / "data/reports" / link).is_file() for link in links)


def test_the_daily_chart_has_each_days_trips_and_marks_the_fair(town, open_report, may):
    page = open_report(town)
    titles = page.locator("#summary .column title").all_text_contents()
    assert [re.search(r": ([\d,]+) trips", title)[1] for title in titles[:28]] == [
        f"{to_five(may.trips[day]):,}" for day in may.complete
    ]
    assert titles[28:] == ["Thu 29 May: too few trips to be shown", "Fri 30 May: no data", "Sat 31 May: no data"]
    assert page.locator("#summary .column.unusual title").text_content().startswith("Wed 14 May")
    assert page.locator(".holidays").inner_text() == may.holiday("Labor Day", date(2025, 5, 1))


@pytest.mark.parametrize(("days", "partial"), [("working", ["2025-05-29"]), ("rest", [])])
def test_an_export_names_the_days_that_would_lower_its_average(town, tmp_path, days, partial):
    assert town.cli("export", "--out", str(tmp_path), "--days", days).code == 0
    assert json.loads((tmp_path / "suppression.json").read_text())["partial_days"] == partial
