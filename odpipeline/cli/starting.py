"""`odpipeline init`: its options, and the question that it asks."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def init(
    file: Annotated[str | None, typer.Argument(help="A sample of the raw files: a path or a URL.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The city's time zone, such as Europe/Madrid.")] = None,
    subdivision: Annotated[str | None, typer.Option(help="The region whose holidays apply, such as VC or SCT.")] = None,
    encoding: Annotated[str, typer.Option(help="The sample's text encoding.")] = "utf-8",
) -> None:
    """Write a commented odpipeline.toml, proposed from a sample file, and show the sample as it reads."""
    from odpipeline.cli.first_settings import write_settings

    write_settings(Path.cwd(), file, timezone, encoding, subdivision, _ask if sys.stdin.isatty() else None)


def _ask(question: str) -> str:
    return typer.prompt(question, default="", show_default=False).strip()
