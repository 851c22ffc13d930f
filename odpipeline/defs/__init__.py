"""Dagster definitions: the only package that imports Dagster. `load` gives them to a project of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from odpipeline.defs.definitions import load, months

__all__ = ["load", "months"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the file server starts without Dagster.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.definitions"), name)


def __dir__() -> list[str]:
    return __all__
