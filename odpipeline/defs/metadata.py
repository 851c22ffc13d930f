"""What the Dagster UI shows of a step and of its stored result."""

import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import dagster as dg
import polars as pl

from odpipeline.defs import file_server
from odpipeline.defs.epoch_previews import epoch_previews
from odpipeline.defs.project import PUBLISHED, Project
from odpipeline.engine.status import MonthStatus
from odpipeline.engine.step import Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.markdown import markdown_table
from odpipeline.spacetime.months import Month
from odpipeline.steps.shared.lineage import files_behind
from odpipeline.warehouse.manifest import Manifest, fingerprint

_MOST_FILES_LISTED = 200
_MOST_REASONS = 8
_SHOWN_FIRST = ("outcome", "accepted", "reason")


def trial_words(trial: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in trial.items())


def why(status: MonthStatus) -> str:
    more = len(status.reasons) - _MOST_REASONS
    return "; ".join(status.reasons[:_MOST_REASONS]) + (f"; and {more:,} more" if more > 0 else "")


def folder_links(workspace: Workspace) -> dict[str, Any]:
    return {f"all_{name}": _link(workspace, f"{name}/") for name in ("reports", "exports")}


def _link(workspace: Workspace, name: str) -> dg.UrlMetadataValue:
    return dg.MetadataValue.url(file_server.link_to(workspace.data, name))


def definition_metadata(project: Project, step: Step) -> dict[str, Any]:
    if not step.tables:
        return folder_links(project.workspace)
    shown = _columns(project, step) | {"tables": ", ".join(table.name for table in step.tables)}
    if sources := {column: ", ".join(names) for column, names in step.column_sources.items() if names}:
        # Only Dagster+ draws column lineage, so it is also given as a table, which every UI shows.
        derived = pl.DataFrame({"column": list(sources), "from": list(sources.values())})
        shown["columns_derived_from"] = dg.MetadataValue.md(markdown_table(derived))
    return shown


def _columns(project: Project, step: Step) -> dict[str, Any]:
    columns = [
        dg.TableColumn(
            column.name,
            str(column.dtype).partition("(")[0],
            column.description,
            dg.TableColumnConstraints(nullable=column.nullable),
        )
        for column in step.tables[0].columns
    ]
    sources = {
        column: [dg.TableColumnDep(project.key(asset), source) for asset, source in (name.split(".") for name in names)]
        for column, names in step.column_sources.items()
        if names
    }
    lineage = {"dagster/column_lineage": dg.TableColumnLineage(sources)} if sources else {}
    return {"dagster/column_schema": dg.TableSchema(columns)} | lineage


def _headline(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {key: facts[key] for key in _SHOWN_FIRST if key in facts}


def _values(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values come first, since lists and dictionaries take up many lines."""
    nested = {key: dg.MetadataValue.json(value) for key, value in facts.items() if isinstance(value, list | dict)}
    return {key: value for key, value in facts.items() if key not in nested} | nested


class MonthMetadata:
    """The metadata of a month's stored results. In a trial's workspace, they are the trial's, and say so."""

    def __init__(self, project: Project, workspace: Workspace, month: Month) -> None:
        self._project, self._workspace, self._month = project, workspace, month
        self._store = workspace.store(month)
        self._manifests = self._store.coherent(self._store.manifests())

    def of_step(self, step: Step, *, kept: bool) -> dict[str, Any]:
        shown = self._stored(step.name) | ({"kept": "It was up to date, and was not recomputed."} if kept else {})
        if step.tables:
            shown["dagster/partition_row_count"] = self._manifests[step.name].rows(step.tables[0].name)
            shown |= _columns(self._project, step)
        return shown

    def of_published(self) -> dict[str, Any]:
        links = {name: link for found in self._store.published().values() for name, link in self._links(found).items()}
        folder = self._workspace.delivered(self._month)
        return _trial_label(self._workspace.trial) | links | {"catalogue": str(folder / self._workspace.catalogue.name)}

    def of_remark(self, manifest: Manifest, about: str) -> dict[str, Any]:
        """What a later step says about an earlier one. The UI puts it above the earlier one's own metadata."""
        facts = self._manifests[about].facts if about in self._manifests else {}
        return _trial_label(manifest.overrides) | _values(_headline(facts) | manifest.remarks[about])

    def data_version(self, name: str) -> str:
        """That of the real month even in a trial, so that a trial makes nothing downstream look out of date."""
        real = self._project.workspace.store(self._month).manifests() if self._workspace.trial else self._manifests
        if name == PUBLISHED:
            return fingerprint({step: manifest.version for step, manifest in real.items()})
        return real.get(name, self._manifests[name]).version

    def _stored(self, name: str) -> dict[str, Any]:
        manifest = self._manifests[name]
        markdown = epoch_previews(self._workspace, self._store, self._manifests, name) | manifest.previews
        remarks = [other.remarks[name] for other in self._manifests.values() if name in other.remarks]
        provenance = {"settings": manifest.inputs.settings, "upstream_versions": manifest.inputs.upstream}
        return {
            **_trial_label(manifest.overrides),
            **self._links(manifest),
            **_headline(manifest.facts),
            **_values({key: value for remark in remarks for key, value in remark.items()}),
            **{title: dg.MetadataValue.md(text) for title, text in markdown.items()},
            **_values({key: value for key, value in manifest.facts.items() if key not in markdown}),
            "from_files": dg.MetadataValue.md(self._files_behind(name)),
            **_values(provenance | ({"overrides": manifest.overrides} if manifest.overrides else {})),
            "computed_in_run": dg.MetadataValue.dagster_run(manifest.run_id),
        }

    def _links(self, manifest: Manifest) -> dict[str, Any]:
        """To the file that a step delivers, or to its folder if it delivers several."""
        names = [PurePosixPath(file.name) for file in manifest.deliverables]
        if not names:
            return {}
        root = self._workspace.delivered(self._month).relative_to(self._workspace.data)
        target = f"{root / names[0]}" if len(names) == 1 else f"{root / min(name.parent for name in names)}/"
        return {f"open_{manifest.step}": _link(self._workspace, target)}

    def _files_behind(self, name: str) -> str:
        files = list(files_behind(self._manifests, name).items())
        listed = pl.DataFrame(files[:_MOST_FILES_LISTED], schema=["file", "sha256"], orient="row")
        more = len(files) - listed.height
        return markdown_table(listed) + (f"\n\nand {more:,} more: see `odpipeline lineage`." if more else "")


def _trial_label(trial: Mapping[str, Any]) -> dict[str, str]:
    return {"trial": f"This is a trial of {trial_words(trial)}, kept apart from the month's results."} if trial else {}
