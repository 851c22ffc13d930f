"""Prints a month's decisions and their lineage."""

import json
from typing import Any

from odpipeline.cli.console import out, print_table, printable
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.markdown import cell_text
from odpipeline.settings.model import nearest
from odpipeline.spacetime.months import Month
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.shared import lineage

_DECISION_COLUMNS = ("candidate", "outcome", "verdict", "epoch", "entropy", "diversity", "nmi")


def print_month(workspace: Workspace, month: Month) -> None:
    published = workspace.store(month).published()
    facts = published["report"].facts if "report" in published else {}
    if facts.get("notices") or facts.get("headlines"):
        out.print(f"\nFindings for {month.key}", style="bold")
        for notice in facts.get("notices", []):
            out.print(printable(f"! {notice}"), style="yellow")
        for headline in facts.get("headlines", []):
            out.print(printable(f"- {headline}"))
    if DECISIONS in published and (epochs := lineage.epoch_lineages(published)):
        rows = [[_in_full(epoch.get(name)) for name in _DECISION_COLUMNS] for epoch in epochs]
        print_table(_DECISION_COLUMNS, rows, f"Decisions for {month.key}, with K = {epochs[0]['k']:,}")
        for epoch in epochs:
            if epoch["outcome"] == "skipped":
                out.print(printable(f"{epoch['candidate']} was skipped. {epoch['reason']}"))
        out.print()
    for manifest in published.values():
        if delivered := [workspace.data / file.name for file in manifest.deliverables]:
            out.print(f"{manifest.step.capitalize()}: {delivered[0] if len(delivered) == 1 else delivered[0].parent}")
    out.print(f"Catalogue: {workspace.catalogue}")


def _in_full(value: Any) -> Any:
    """With thousands of clusters, diversity differs only in the sixth decimal."""
    return f"{value:.6f}" if isinstance(value, float) else value


def print_lineage(workspace: Workspace, month: Month, candidate: str | None, *, as_json: bool) -> None:
    store = workspace.store(month)
    epochs = lineage.epoch_lineages(store.published())
    if not epochs:
        raise PipelineError(f"{month.key} has no current epochs. Run `odpipeline run --month {month.key}`.")
    names = [epoch["candidate"] for epoch in epochs]
    if candidate is not None and candidate not in names:
        raise PipelineError(
            f"{month.key} has no candidate {candidate!r}; the nearest is {nearest(candidate, names)!r}. "
            f"It has: {', '.join(names)}."
        )
    chosen = [epoch for epoch in epochs if candidate in (None, epoch["candidate"])]
    history = lineage.read_history(store).unique("revision", maintain_order=True)
    revisions = history.select("revision", "recorded_at", "run_id", "changes").to_dicts()
    if as_json:
        out.print(json.dumps({"month": month.key, "epochs": chosen, "history": revisions}, indent=2, default=str))
        return
    for epoch in chosen:
        _print_epoch(epoch)
    files = {name: digest for epoch in chosen for name, digest in epoch["files"].items()}
    print_table(["file", "sha256"], [(name, digest[:16]) for name, digest in files.items()], "From these files")
    rows = [
        (row["revision"], f"{row['recorded_at']:%Y-%m-%d %H:%M} UTC", "; ".join(row["changes"])) for row in revisions
    ]
    print_table(["revision", "recorded", "what changed"], rows, "History of the decision record")


def _print_epoch(epoch: dict[str, Any]) -> None:
    number = "" if epoch["epoch"] is None else f", epoch {epoch['epoch']}"
    verdict = f", evidence: {epoch['verdict']}" if epoch.get("verdict") else ""
    out.print(f"\n{epoch['candidate']}: {epoch['outcome']}{number}{verdict}", style="bold")
    lines = {
        "Why": epoch["reason"],
        "Reference": epoch["reference"],
        "Columns": ", ".join(epoch["features"]),
        "Overrides": json.dumps(epoch["overrides"]) if epoch["overrides"] else None,
        "Computed": f"{epoch['computed_at']:%Y-%m-%d %H:%M} UTC, in run {epoch['run_id']}",
        "Release": epoch["release"],
        "Data version": epoch["data_version"],
    }
    for label, value in lines.items():
        if value:
            out.print(printable(f"  {label + ':':<14}{cell_text(value)}"))
