"""What the Dagster UI shows of a step and of its stored result."""

from collections.abc import Mapping
from typing import Any

import dagster as dg
import polars as pl

from odpipeline.engine.step import Step
from odpipeline.feedback.markdown import markdown_table
from odpipeline.steps.shared.lineage import files_behind
from odpipeline.warehouse.manifest import Manifest
from odpipeline.warehouse.store import MonthStore
from odpipeline.warehouse.table import Table

_MOST_FILES_LISTED = 200


def schema_check_name(table: Table) -> str:
    return f"{table.name}_schema"


def definition_metadata(step: Step) -> dict[str, Any]:
    if not step.tables:
        return {}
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
        column: [dg.TableColumnDep(*source.split(".")) for source in names]
        for column, names in step.column_sources.items()
        if names
    }
    # Only Dagster+ draws column lineage, so it is also given as a table, which every UI shows.
    derived = pl.DataFrame(
        {"column": list(sources), "from": [", ".join(step.column_sources[name]) for name in sources]}
    )
    lineage = {
        "dagster/column_lineage": dg.TableColumnLineage(sources),
        "columns_derived_from": dg.MetadataValue.md(markdown_table(derived)),
    }
    tables = {
        "dagster/column_schema": dg.TableSchema(columns),
        "tables": ", ".join(table.name for table in step.tables),
    }
    return tables | (lineage if sources else {})


def _values(facts: dict[str, Any]) -> dict[str, Any]:
    return {
        key: dg.MetadataValue.json(value) if isinstance(value, list | dict) else value for key, value in facts.items()
    }


def _stored(manifests: Mapping[str, Manifest], name: str) -> dict[str, Any]:
    manifest, files = manifests[name], list(files_behind(manifests, name).items())
    listed = pl.DataFrame(files[:_MOST_FILES_LISTED], schema=["file", "sha256"], orient="row")
    more = (
        f"\n\nand {len(files) - listed.height:,} more: see `odpipeline lineage`." if len(files) > listed.height else ""
    )
    provenance = {"settings": manifest.inputs.settings, "upstream_versions": manifest.inputs.upstream}
    return {
        **_values(manifest.facts),
        **{title: dg.MetadataValue.md(markdown) for title, markdown in manifest.previews.items()},
        "from_files": dg.MetadataValue.md(markdown_table(listed) + more),
        **_values(provenance | ({"overrides": manifest.overrides} if manifest.overrides else {})),
        "computed_in_run": dg.MetadataValue.dagster_run(manifest.run_id),
    }


def result_metadata(step: Step, store: MonthStore, manifest: Manifest, *, kept: bool) -> dict[str, Any]:
    return {
        **_stored(store.manifests(), step.name),
        **({"kept": "It was up to date, and was not recomputed."} if kept else {}),
        **({"dagster/partition_row_count": manifest.rows(step.tables[0].name)} if step.tables else {}),
        **{key: value for key, value in definition_metadata(step).items() if key.startswith("dagster/")},
    }


def remarked(store: MonthStore, name: str, remarks: dict[str, Any]) -> dict[str, Any]:
    """The UI shows only a partition's latest event, so a remark repeats what it is about, beside the outcome."""
    stored = _stored(store.manifests(), name)
    return {key: stored[key] for key in ("outcome", "accepted") if key in stored} | _values(remarks) | stored


def check_results(step: Step, manifest: Manifest) -> list[dg.AssetCheckResult]:
    """A table is stored only once it has met its schema, so that check reports the rows that did."""
    schemas = [
        dg.AssetCheckResult(
            check_name=schema_check_name(table), passed=True, metadata={"rows": manifest.rows(table.name)}
        )
        for table in step.tables
    ]
    findings = [
        dg.AssetCheckResult(
            check_name=check.name,
            severity=dg.AssetCheckSeverity.WARN if check.warns else dg.AssetCheckSeverity.ERROR,
            **manifest.findings[check.name].model_dump(),
        )
        for check in step.checks
    ]
    return schemas + findings
