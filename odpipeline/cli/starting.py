"""Writes a first odpipeline.toml."""

import glob
import json
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader
from pydantic import ValidationError

from odpipeline.cli.console import out, printable
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.inputs import TableFile
from odpipeline.settings.loading import SETTINGS_FILE
from odpipeline.settings.method import DEFAULT_CANDIDATES
from odpipeline.sources.files import UnreadableFileError, blaming, find_files, shown
from odpipeline.sources.headers import NO_DEVICES
from odpipeline.sources.proposal import Proposal, column_names, propose
from odpipeline.spacetime.months import Month

_SIBLINGS_COMPARED = 200


def write_settings(root: Path, sample: Path | None, zone: str | None, encoding: str) -> None:
    if (root / SETTINGS_FILE).exists():
        raise PipelineError(f"{root / SETTINGS_FILE} already exists. Edit it, or start in another folder.")
    try:
        TableFile(path="any", timezone=zone, encoding=encoding)
    except ValidationError as error:
        raise PipelineError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    proposal, path, doubts = Proposal(), "data/raw", []
    if sample is not None:
        if not sample.is_file():
            raise PipelineError(f"{sample} is not a file. Give one of the raw files as a sample.")
        with blaming(str(sample)):
            proposal = propose(sample, encoding, zone or "UTC")
            path = _pattern_for(sample.resolve(), root, encoding)
        doubts = _doubts(proposal)
    if zone is None:
        doubts.insert(0, 'timezone: set the city\'s, such as "Europe/Madrid". Nothing runs until it is set.')
    if proposal.earliest is None:
        doubts.append("first_month: set the first month to process.")
    environment = Environment(loader=PackageLoader("odpipeline.cli", "."), trim_blocks=True, keep_trailing_newline=True)
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    text = environment.get_template("odpipeline.toml.jinja").render(
        proposal=proposal,
        path=path,
        timezone=zone or "",
        encoding=encoding,
        first_month=Month.containing(proposal.earliest or datetime.now(UTC), zone or "UTC").key,
        candidates=DEFAULT_CANDIDATES,
    )
    (root / SETTINGS_FILE).write_text(text, encoding="utf-8")
    (root / "data" / "raw").mkdir(parents=True, exist_ok=True)
    found = (
        f"the {proposal.preset} preset"
        if proposal.preset
        else ", ".join(f"{k} = {v}" for k, v in proposal.columns.items())
    )
    out.print(
        printable(f"Wrote {SETTINGS_FILE} for {proposal.kind} in {path}" + (f", with {found}." if found else "."))
    )
    if doubts:
        out.print("Could not guess:\n" + "\n".join(f"  - {doubt}" for doubt in doubts))


def _doubts(proposal: Proposal) -> list[str]:
    doubts = [f"the {name} column: name it under [source.columns]." for name in proposal.not_found]
    if "device" in proposal.not_found:
        doubts[proposal.not_found.index("device")] += f" {NO_DEVICES}"
    doubts += [f"the {name} column, except from its values: check it." for name in proposal.guessed_from_values]
    if proposal.needs_date_order:
        doubts.append("date_order: the sample does not settle which number is the day.")
    if "origin_lat" not in proposal.columns:
        doubts.append("where the sensors are: add a [sensors] table, or coordinates and the speed rule are skipped.")
    return doubts


def _pattern_for(sample: Path, root: Path, encoding: str) -> str:
    """Every file like the sample in its folder, if they all have its columns; else the sample alone."""
    extension = "".join(sample.suffixes[-2 if sample.suffix == ".gz" else -1 :])
    pattern = str(Path(glob.escape(shown(sample.parent, root)), f"*{extension}"))
    try:
        headers = {frozenset(column_names(path, encoding)) for path in find_files(root, pattern)[:_SIBLINGS_COMPARED]}
    except UnreadableFileError:
        headers = set()
    return pattern if len(headers) == 1 and sample.parent != root else shown(sample, root)
