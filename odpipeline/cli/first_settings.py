"""Writes a first odpipeline.toml, tries it on the raw files, and says what is in doubt."""

import glob
import json
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import holidays
import polars as pl
from jinja2 import Environment, PackageLoader
from pydantic import ValidationError

from odpipeline.cli.console import out, print_table, printable
from odpipeline.engine.raw_rows import months_held
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.inputs import Source, TableFile
from odpipeline.settings.loading import SETTINGS_FILE
from odpipeline.settings.method import DEFAULT_CANDIDATES
from odpipeline.sources.dates import month_in_name
from odpipeline.sources.finding import Found, find_files, is_url
from odpipeline.sources.proposing.columns import Proposal
from odpipeline.sources.proposing.places import propose_places
from odpipeline.sources.proposing.siblings import propose_for_files_like
from odpipeline.sources.raw_index import RawIndex
from odpipeline.sources.staging import staged_sample
from odpipeline.spacetime.calendar import region_of
from odpipeline.spacetime.clocks import INSTANT, local_time

_BYTES_TRIED = 200_000_000
_FILES_TRIED = 200
_ROWS_SHOWN = 5
_ROWS_LOOKED_AT = 5000
_WHERE = "where the sensors are"


class Trial(NamedTuple):
    """What the proposed settings make of the raw files."""

    first_month: str | None = None
    rows: pl.DataFrame = pl.DataFrame()
    """The sample's first rows."""
    doubts: dict[str, str] = {}


def write_settings(
    root: Path,
    sample: str | None,
    zone: str | None,
    encoding: str,
    subdivision: str | None = None,
    ask: Callable[[str], str] | None = None,
) -> None:
    if (root / SETTINGS_FILE).exists():
        raise PipelineError(f"{root / SETTINGS_FILE} already exists. Edit it, or start in another folder.")
    try:
        TableFile(path="any", timezone=zone, encoding=encoding)
    except ValidationError as error:
        raise PipelineError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    proposal, path, trial = Proposal(), "data/raw", Trial()
    if sample is not None:
        file = _sample_file(root, sample)
        path, proposal = propose_for_files_like(root, file, encoding)
        proposal.settings |= {"encoding": encoding} if encoding != "utf-8" else {}
        trial = _trial(root, path, file, proposal, zone or "UTC")
    subdivision, doubts = _subdivision(zone, subdivision, ask)
    if zone is None:
        doubts["timezone"] = 'set the city\'s, such as "Europe/Madrid". Nothing runs until it is set'
    if trial.first_month is None:
        doubts["first_month"] = "set the first month to process"
    doubts |= proposal.doubts | trial.doubts
    if places := propose_places(root, path, proposal, trial.rows):
        doubts.pop(_WHERE, None)
        doubts[places.section] = places.doubt

    environment = Environment(loader=PackageLoader("odpipeline.cli", "."), trim_blocks=True, keep_trailing_newline=True)
    environment.filters["toml"] = _toml
    environment.globals["doubt"] = lambda name: f"  # CHECK: {_one_line(doubts[name])}" if name in doubts else ""
    text = environment.get_template("odpipeline.toml.jinja").render(
        proposal=proposal,
        not_found=proposal.not_found if sample else [],
        path=path,
        timezone=zone or "",
        first_month=trial.first_month or f"{datetime.now(UTC):%Y-%m}",
        subdivision=subdivision,
        places=places,
        needs_zones="origin_lat" in proposal.columns and "origin" not in proposal.columns,
        candidates=DEFAULT_CANDIDATES,
    )
    (root / SETTINGS_FILE).write_text(text, encoding="utf-8")
    (root / "data" / "raw").mkdir(parents=True, exist_ok=True)

    chosen = ", ".join(f"{key} = {_toml(value)}" for key, value in (proposal.columns | proposal.settings).items())
    out.print(printable(f"Wrote {SETTINGS_FILE} for {proposal.kind} in {path}{f', with {chosen}' if chosen else ''}."))
    if trial.rows.height:
        _show(trial.rows.head(_ROWS_SHOWN), proposal, zone or "UTC")
    if doubts:
        out.print("\nCheck these:\n" + "\n".join(f"  - {name}: {_one_line(why)}." for name, why in doubts.items()))


def _sample_file(root: Path, sample: str) -> Found:
    found = (
        find_files(root, glob.escape(sample) if is_url(sample) else os.path.normpath(root / sample))
        if is_url(sample) or (root / sample).is_file()
        else []
    )
    if len(found) != 1:
        raise PipelineError(f"{sample} is not a file. Give one of the raw files as a sample.")
    return found[0]


def _subdivision(
    zone: str | None, stated: str | None, ask: Callable[[str], str] | None
) -> tuple[str | None, dict[str, str]]:
    """The region whose holidays apply, or a doubt if the country has regions and none was given."""
    country = region_of(zone).country if zone else None
    if country is None:
        return stated, {}
    calendar = holidays.country_holidays(country)
    names = {code: name for name, code in reversed(calendar.subdivisions_aliases.items())}
    if not calendar.subdivisions:
        return stated, {}
    choices = ", ".join(f"{code} ({names[code]})" if code in names else code for code in calendar.subdivisions)
    question = f"{country} has regional holidays. Which region is the city in?"
    answer = stated or (ask(f"{question} {choices}. Leave it empty for none") if ask else None)
    if not answer:
        return None, {"subdivision": f"{question} Set one under [calendar], or holidays are incomplete: {choices}"}
    codes = {code.lower(): code for code in calendar.subdivisions}
    codes |= {name.lower(): code for name, code in calendar.subdivisions_aliases.items()}
    if answer.lower() not in codes:
        raise PipelineError(f"{answer!r} is not a subdivision of {country}. These are: {choices}.")
    return codes[answer.lower()], {}


def _trial(root: Path, path: str, sample: Found, proposal: Proposal, zone: str) -> Trial:
    """Reads the sample and as many other files as is quick, by the code that a run uses."""
    if proposal.not_found:
        return Trial()
    source = Source.model_validate(
        {"path": path, "kind": proposal.kind, "columns": proposal.columns} | proposal.settings
    )
    tried, size, untried_months = [sample], 0, set()
    for file in (file for file in find_files(root, path) if file.name != sample.name):
        size += file.stamp.size
        if size > _BYTES_TRIED or len(tried) >= _FILES_TRIED:
            untried_months.add(month_in_name(file.name))
        else:
            tried.append(file)
    with TemporaryDirectory(prefix="odpipeline-") as scratch:
        index = RawIndex(tried, source, zone, Path(scratch, "index.parquet"), lambda: Path(scratch))
        index.refresh()
        files = index.files()
        parts = index.staged(file for file in files if file.found == sample.name and not file.fault)
        first_part = next((part for own in parts for part in own), None)
        rows = staged_sample(first_part).head(_ROWS_LOOKED_AT) if first_part else pl.DataFrame()
    doubts = _doubts_about(rows, proposal)
    if faults := [f"{file.name}: {file.fault}" for file in files if file.fault]:
        doubts["a file cannot be read" if len(faults) == 1 else f"{len(faults)} files cannot be read"] = faults[0]
    held = [(file.name, contents) for file in files for contents in file.months.values()]
    for name, contents in held:
        for line, cause in contents.unreadable_lines[:1]:
            lost, total = sum(one.unreadable for _, one in held), sum(one.rows for _, one in held)
            doubts.setdefault("unreadable rows", f"{lost:,} of {total:,}. The first is {name}, line {line}: {cause}")
    months = [*months_held(index.months(), zone).filter("is_real")["month"], *filter(None, untried_months)]
    if None in untried_months:
        doubts["first_month"] = "not every file was read, so there may be earlier months"
    return Trial(min(months, default=None), rows, doubts)


def _doubts_about(rows: pl.DataFrame, proposal: Proposal) -> dict[str, str]:
    doubts = {}
    if "origin_lat" not in proposal.columns:
        doubts[_WHERE] = "add [sensors] or [zones], or what needs coordinates is skipped"
    elif "origin" not in proposal.columns:
        doubts["zones"] = "the rows have no stations, so they fall into H3 cells. Give [zones] a path to use polygons"
    elif rows.height and (share := rows["origin"].null_count() / rows.height) > 0.05:
        doubts["zones"] = f"{share:.0%} of the first rows start at no station, and are left out unless you add [zones]"
    if "end" in rows and 2 * (rows["end"] < rows["time"]).sum() > rows.height:
        doubts["end"] = "most trips end before they start"
    return doubts


def _show(rows: pl.DataFrame, proposal: Proposal, zone: str) -> None:
    hidden = ["device", *([] if proposal.may_show_sensors else ["sensor"])]
    shown = rows.select(
        pl.lit("(not shown)").alias(name) if name in hidden else name
        for name in rows.columns
        if rows[name].count() and (name != "randomised" or rows[name].any())
    )
    shown = shown.with_columns(local_time(pl.col(INSTANT), zone).dt.strftime("%a %Y-%m-%d %H:%M:%S"))
    shown = shown.with_columns(pl.col(pl.Float64).round(5)).cast(pl.String).fill_null("")
    headings = ["start" if name == "time" and "end" in rows else name for name in shown.columns]
    print_table(
        headings, [list(map(printable, row)) for row in shown.iter_rows()], f"The first rows as read, in {zone}"
    )


def _one_line(text: str) -> str:
    return printable(" ".join(text.split())).removesuffix(".")


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        keys = [key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value]
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in zip(keys, value.values(), strict=True)) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
