"""Says whether each month is up to date, and if not, why. It writes nothing."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from odpipeline.engine import delivery, raw_rows
from odpipeline.engine.failures import last_failure
from odpipeline.engine.products import stale_products
from odpipeline.engine.publishing import catalogue_stamp, published_months
from odpipeline.engine.selection import monthly, needed_for
from odpipeline.engine.staleness import FOLLOWS, MonthState
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.wording import some_of
from odpipeline.sources.dates import month_in_name
from odpipeline.spacetime.months import Month
from odpipeline.warehouse import catalogue

type State = Literal["current", "stale", "failed", "missing"]


class MonthStatus(NamedTuple):
    month: str
    state: State
    reasons: list[str]
    """A current month may have some too, such as that its raw files have gone."""
    stale: dict[str, list[str]]
    """The steps to run, in order, each with its reasons."""
    blocked: str | None
    """What someone must mend before a run can bring the month up to date."""
    trial: dict[str, Any]
    """The overrides of a trial that is stored beside the month."""
    needs_run: bool
    """Whether a run has something to compute or to publish."""


def statuses(workspace: Workspace) -> list[MonthStatus]:
    """Every month that a plain run looks at. Pass `workspace.read_only()`, or new raw files will be indexed."""
    return [month_status(workspace, month) for month in months_to_show(workspace)]


def months_to_show(workspace: Workspace) -> list[Month]:
    """The months that have raw rows or stored results. One that is not over counts once it has been run."""
    settings, stores = workspace.settings, map(workspace.store, workspace.stored_months())
    stored = {settings.month(store.month) for store in stores if store.published() or store.lost_records()}
    unreadable = {key for file in raw_rows.faulty_files(workspace) if (key := month_in_name(file.name))}
    months = sorted(
        month
        for month in {*raw_rows.months_with_data(workspace), *stored, *map(settings.month, unreadable)}
        if settings.first_month <= month.key <= (settings.last_month or month.key) and month.start <= datetime.now(UTC)
    )
    if len(months) > 1 and months[-1].end > datetime.now(UTC) and months[-1] not in stored:
        months.pop()
    return months


def month_status(workspace: Workspace, month: Month) -> MonthStatus:
    state, steps = MonthState(workspace, month), workspace.steps
    trial = state.store.trial_overrides()
    try:
        refuse_what_cannot_run(state)
        stale = state.plan(needed_for(steps, monthly(steps)))
        failures = {step: failure for step in stale if (failure := last_failure(state, step))}
        has_failed = any(failure.attempt == state.attempt(steps[step]) for step, failure in failures.items())
    except PipelineError as error:
        return MonthStatus(month.key, "failed", [str(error)], {}, str(error), trial, needs_run=False)
    is_missing = bool(stale) and not state.store.published()
    reasons = [f"{step} failed{'' if has_failed else ' last time'}: {one.cause}" for step, one in failures.items()]
    if is_missing:
        reasons = reasons or ["It has not been run."]
    else:
        own = ((step, why) for step, whys in stale.items() for why in whys if not why.startswith(FOLLOWS))
        reasons += [f"{step}: {why}" for step, why in own] + _unpublished(state, has_stale_steps=bool(stale))
    needs_run, blocked = bool(reasons), state.kept_explained() if state.kept and state.kept.unused else None
    word: State = "current"
    if reasons or blocked:
        word = "failed" if has_failed else "missing" if is_missing else "stale"
    return MonthStatus(month.key, word, reasons + notes(state), stale, None if needs_run else blocked, trial, needs_run)


def waits_only_on_earlier_months(workspace: Workspace, month: Month) -> bool:
    """Whether the month is stale, and only because results that it consults have changed."""
    whys = [why for whys in month_status(workspace, month).stale.values() for why in whys]
    return bool(whys) and all(why.startswith(("consulted ", FOLLOWS)) for why in whys)


def refuse_what_cannot_run(state: MonthState) -> None:
    """Raises if the month has neither raw rows nor stored ones, or was purged and has been damaged since."""
    store, key = state.store, state.month.key
    if state.is_purged:
        broken = [step for step, manifest in store.published().items() if not store.is_whole(manifest)]
        rebuildable = {name for name, step in state.workspace.steps.items() if step.on_demand}
        if lost := sorted({*store.lost_records(), *broken} - rebuildable):
            raise PipelineError(
                f"{key} was purged, and its stored {some_of(lost, 3)} cannot be read. Nothing was deleted. Restore "
                f"{store.folder} from a backup, or, with the raw files, use `odpipeline run --month {key} --force`."
            )
    elif not state.kept:
        try:
            raw_rows.files_with_rows(state.workspace, state.month)
        except PipelineError as error:
            if not store.lost_records():
                raise
            raise PipelineError(
                f"The records in {store.folder} are damaged. Nothing was deleted: restore them from a backup. {error}"
            ) from None


def notes(state: MonthState) -> list[str]:
    """What is unusual about a month, though no run would change it."""
    if not state.is_purged:
        return [state.kept_explained()] if state.kept else []
    withheld = delivery.too_revealing(state.workspace, state.store.published())
    return ["It was purged, so it is not recomputed."] + (
        ["Its report and exports are withheld, because they were made with a lower min_devices."] if withheld else []
    )


def _unpublished(state: MonthState, *, has_stale_steps: bool) -> list[str]:
    """What publishing would mend."""
    workspace, store = state.workspace, state.store
    published = store.published()
    allowed = delivery.allowed(workspace, published).values()
    reasons = [f"{path} is damaged" for path in store.damaged_records()]
    for paths, fault in (
        (delivery.to_withdraw(workspace, store), "was made with a lower min_devices"),
        (delivery.undelivered(store, allowed, workspace.data), "is missing or was changed"),
    ):
        reasons += [f"{path.relative_to(workspace.root)} {fault}" for path in paths]
    if has_stale_steps or reasons:
        return reasons
    whole = {step: manifest for step, manifest in published.items() if store.is_whole(manifest)}
    if not state.is_purged and whole != {step: one for step, one in state.coherent.items() if step in workspace.steps}:
        return ["Its latest results have not been published."]
    stamps = catalogue.stamps_of(workspace.catalogue)
    if stamps.get(store.month) != catalogue_stamp(store, whole):
        return [f"{workspace.catalogue.relative_to(workspace.root)} is missing or out of date"]
    if store.month == max(key for key in stamps if key != workspace.product_store.month):
        stale = stale_products(workspace, published_months(workspace))
        return [f"{name}, which covers all months, is missing or out of date" for name in stale]
    return []
