"""Origin-destination tensors, density-based discovery and auditable enrichment. Only `defs` imports Dagster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from odpipeline.feedback.errors import PipelineError

if TYPE_CHECKING:
    from odpipeline import defs
    from odpipeline.clustering.characterisation import characterise
    from odpipeline.clustering.discovery import discover
    from odpipeline.enrichment.tabular import enrich
    from odpipeline.patterns.tabular import effects, usual_days

__all__ = ["PipelineError", "characterise", "defs", "discover", "effects", "enrich", "usual_days"]

# Loaded on first use, so that the command line starts without numba.
_HOMES = {
    "discover": "clustering.discovery",
    "characterise": "clustering.characterisation",
    "enrich": "enrichment.tabular",
    "usual_days": "patterns.tabular",
    "effects": "patterns.tabular",
}


def __getattr__(name: str) -> Any:
    if name == "defs":
        return import_module("odpipeline.defs")
    if name not in _HOMES:
        raise AttributeError(f"module 'odpipeline' has no attribute {name!r}")
    return getattr(import_module(f"odpipeline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
