"""Loads the reports' templates, styles and scripts. Templates escape whatever they are given."""

from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup


def asset_text(*names: str) -> Markup:
    folder = files("odpipeline.reporting") / "assets"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("odpipeline.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["asset_text"] = asset_text
    return environment
