"""The terminal: results on standard output, progress and errors on standard error."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from odpipeline.feedback.markdown import cell_text
from odpipeline.feedback.progress import log

# Users' text must not be taken for markup.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=None if sys.stdout.isatty() else 160)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_HEADLINE_FACTS = {
    "sensors": "{:,} sensors",
    "pairs": "{:,} pairs",
    "cells": "{:,} cells",
    "rows": "{:,} rows",
    "outcome": "{}",
    "excluded_share_of_cells": "{:.0%} of cells excluded",
    "excluded_share_of_trips": "{:.0%} of trips",
}


def printable(text: str) -> str:
    """Without the control characters by which a file's contents could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def print_error(message: str) -> None:
    err.print(printable(f"Error: {message}"), style="red")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    if title:
        out.print(f"\n{title}", style="bold")
    table = Table(
        *(Column(heading, overflow="fold") for heading in headings),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
    )
    for row in rows:
        table.add_row(*(printable(cell_text(value)) for value in row))
    out.print(table, soft_wrap=False)


class _Display(logging.Handler):
    def __init__(self, spinner: Progress) -> None:
        super().__init__()
        self._spinner = spinner
        self._task = spinner.add_task("Starting")
        self._step = ""
        self._started = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if step := getattr(record, "step", None):
            self._step, self._started = f"{step}: ", time.monotonic()
            self._spinner.reset(self._task, description=message)
        elif manifest := getattr(record, "manifest", None):
            facts = [
                words.format(manifest.facts[key]) for key, words in _HEADLINE_FACTS.items() if key in manifest.facts
            ]
            seconds = "kept" if getattr(record, "kept", False) else f"{time.monotonic() - self._started:.1f} s"
            err.print(f"  {manifest.step:<24}{seconds:>8}  {', '.join(facts)}".rstrip())
            self._step = ""
        elif record.levelno >= logging.WARNING:
            err.print(f"  Warning: {message}", style="yellow")
        elif err.is_terminal:
            self._spinner.update(self._task, description=self._step + message)
        else:
            err.print(f"    {message}")


@contextmanager
def showing_progress() -> Iterator[None]:
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as spinner:
        display = _Display(spinner)
        log.addHandler(display)
        log.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            log.removeHandler(display)
