"""Connects the collector to the workspace's settings and readers."""

from pathlib import Path

import polars as pl

from odpipeline.cli.console import showing_progress
from odpipeline.collection.collector import collect
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.inputs import Source
from odpipeline.sources.finding import would_find
from odpipeline.sources.formats.payloads import extract, field_paths, top_level_keys, unwrapped
from odpipeline.sources.matching import FAULT, LINE
from odpipeline.sources.parsing import source_fields, typed_rows
from odpipeline.sources.times import TimeReader


def why_unusable(payloads: list[bytes], source: Source, zone: str) -> list[str | None]:
    """Judges messages by the reader that will later read them. One is usable unless all its rows are faulty."""
    messages = pl.DataFrame({"text": [payload.decode() for payload in payloads]}).with_row_index(LINE)
    records = unwrapped(messages, source.preset)
    paths = field_paths(source_fields(source), source.preset, top_level_keys(records))
    rows = typed_rows(extract(records, paths, ""), source, TimeReader(zone, source.date_order, source.time_format))
    faults = dict(rows.filter(~pl.col(FAULT).has_nulls().over(LINE)).select(LINE, FAULT).iter_rows())
    return [faults.get(number) for number in range(len(payloads))]


def collect_feed(workspace: Workspace) -> None:
    settings, root = workspace.settings, workspace.root
    if settings.collect is None:
        raise PipelineError("odpipeline.toml has no [collect] section. It needs at least host and topics.")
    if settings.source.kind != "detections":
        raise PipelineError('collect needs kind = "detections": a trip that the broker sent twice would count twice.')
    feed = settings.collect
    if not would_find(root, settings.source.path, root / feed.folder / "any.jsonl"):
        raise PipelineError(
            f"The source's path, {settings.source.path!r}, does not cover the .jsonl files that would land in "
            f'{feed.folder}, so no run would read them. Set path = "{Path(feed.folder).as_posix()}" under [source].'
        )
    with showing_progress():
        collect(
            folder=root / feed.folder,
            ca_file=root / feed.ca_file if feed.ca_file else None,
            accept=lambda payloads: why_unusable(payloads, settings.source, settings.timezone),
            **feed.model_dump(exclude={"folder", "ca_file"}),
        )
