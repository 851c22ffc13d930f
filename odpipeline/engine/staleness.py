"""Compares what a step was made from with what it would be made from now."""

from collections.abc import Iterable
from functools import cached_property

from odpipeline.engine import raw_rows
from odpipeline.engine.kept_days import KeptDays, day_ranges
from odpipeline.engine.result import Result
from odpipeline.engine.selection import needed_for
from odpipeline.engine.step import Consulted, Step
from odpipeline.engine.workspace import Workspace
from odpipeline.feedback.wording import some_of
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.manifest import Inputs, Manifest, differences, fingerprint

FOLLOWS = "it follows "
KEPT_DAYS = "_kept"


def has_every_table(manifest: Manifest, step: Step) -> bool:
    """Whether every table of the step is stored. A purge removes some."""
    return {table.name for table in step.tables} <= manifest.tables


class MonthState:
    """A month's stored results at one moment. With `force`, they are not protected from missing raw rows."""

    def __init__(self, workspace: Workspace, month: Month, *, force: bool = False) -> None:
        self.workspace, self.month, self.force = workspace, month, force
        self.store = workspace.store(month)
        self.is_purged = self.store.is_purged and not force
        self._committed = self.store.manifests()

    @cached_property
    def manifests(self) -> dict[str, Manifest]:
        if self.is_purged:
            return self._committed | self.store.published()
        return self._committed | (self._replaced_too_soon if self.kept else {})

    @cached_property
    def coherent(self) -> dict[str, Manifest]:
        return self.store.coherent(self.manifests)

    def consulted(self, step: Step) -> dict[Consulted, Result]:
        results = {}
        for wanted in step.consults:
            store = self.workspace.store(self.month.shifted(-wanted.months_back))
            manifest = (store.published() if wanted.months_back else self.coherent).get(wanted.step)
            if manifest and store.is_whole(manifest):
                results[wanted] = Result(store, manifest)
        return results

    def earlier(self, step: Step) -> dict[str, Result]:
        """By month, the results of `step.consults_earlier`."""
        if not step.consults_earlier:
            return {}
        stores = [self.workspace.store(month) for month in self.workspace.stored_months() if month < self.month]
        found = ((store, store.published().get(step.consults_earlier)) for store in stores)
        return {store.month: Result(store, one) for store, one in found if one and store.is_whole(one)}

    def inputs(self, step: Step) -> Inputs:
        """What the step would be made from now."""
        upstream = {name: self.manifests[name].version for name in step.reads if name in self.manifests}
        code = {"code": str(step.revision), "versions": dict(step.versions), "upstream": upstream}
        if self.is_carried_over(step):
            return self.manifests[step.name].inputs.model_copy(update=code)
        consulted = [*self.consulted(step).values(), *self.earlier(step).values()]
        return Inputs(
            **code,
            settings=self.workspace.settings.values(step.settings),
            files=self._files(step),
            consulted={f"{result.store.month}/{result.manifest.step}": result.manifest.version for result in consulted},
        )

    def attempt(self, step: Step) -> str:
        """A fingerprint of the code, settings and files behind the step. It changes when someone tries a repair."""
        steps, settings = needed_for(self.workspace.steps, [step.name]), self.workspace.settings
        return fingerprint([[one.revision, settings.values(one.settings), self._files(one)] for one in steps])

    def why_stale(self, step: Step) -> list[str]:
        """Empty if the stored result is what the step would give now, from its stored upstream."""
        if self.is_frozen(step):
            return []
        manifest = self.manifests.get(step.name)
        if manifest is None:
            return ["it has not been computed"]
        if not self.store.is_whole(manifest):
            return ["a stored file is missing or damaged"]
        inputs = self.inputs(step)
        if inputs == manifest.inputs and has_every_table(manifest, step):
            return []
        recorded, now = manifest.inputs.flat(), inputs.flat()
        if step.reads_raw and not self.kept and not self.raw_rows_changed:
            # A neighbouring month's file may go: the few rows that it lent are already stored.
            gone = {f"file {name}" for name in self._gone_files}
            recorded = {key: value for key, value in recorded.items() if key not in gone}
        return differences(recorded, now) or ([] if has_every_table(manifest, step) else ["a table is not stored"])

    def plan(self, steps: Iterable[Step]) -> dict[str, list[str]]:
        """The steps to run, each with its reasons. `steps` is in running order."""
        stale: dict[str, list[str]] = {}
        for step in steps:
            same_month = [
                wanted.step for wanted in step.consults if not wanted.months_back and wanted.step in self.coherent
            ]
            after = [FOLLOWS + name for name in [*step.reads, *same_month] if name in stale]
            forced = ["it was forced"] if self.force else []
            if not self.is_frozen(step) and (reasons := forced or after[-1:] or self.why_stale(step)):
                stale[step.name] = reasons
        return stale

    def is_frozen(self, step: Step) -> bool:
        return self.is_purged and not step.on_demand

    def is_carried_over(self, step: Step) -> bool:
        """Whether the step's next result comes from its stored one, because the raw rows are gone."""
        return step.reads_raw and not self.is_purged and bool(self.kept) and step.name in self.manifests

    @cached_property
    def kept(self) -> KeptDays | None:
        """Set if the raw files cannot replace the stored rows."""
        if self.force or self.is_purged or not self.stored_rows:
            return None
        if not self._raw_rows and self.raw_rows_changed:
            return KeptDays(offer=self.offer, lost=[])
        turned_down = self.store.record(KEPT_DAYS, KeptDays)
        return turned_down if turned_down and turned_down.offer == self.offer else None

    def kept_explained(self) -> str:
        """Which days the raw files lack, why, and what to do. Empty unless rows are kept."""
        if not (kept := self.kept):
            return ""
        lacking = f"nothing, or less, for {day_ranges(kept.lost)}" if kept.lost else "none of them"
        present = [name for name in self._gone_files if (self.workspace.root / name).exists()]
        causes = {
            "raw files have gone": [name for name in self._gone_files if name not in present],
            "source.path no longer matches": present,
            "raw files have changed": self._changed_files,
        }
        why = "; ".join(f"{cause}: {some_of(names, 3)}" for cause, names in causes.items() if names)
        unused = f" Their new rows for {day_ranges(kept.unused)} are not used." if kept.unused else ""
        if changed := self._settings_not_applied():
            unused += f" Changes to {some_of(changed, 3)} cannot reach the stored rows."
        return (
            f"Its stored rows are kept, because the raw files now hold {lacking} ({why}).{unused} Put the missing "
            f"rows back, or replace the month by what is there with `odpipeline run --month {self.month.key} --force`."
        )

    def _settings_not_applied(self) -> list[str]:
        changed = set()
        for step in filter(self.is_carried_over, self.workspace.steps.values()):
            now, then = self.workspace.settings.values(step.settings), self.manifests[step.name].inputs.settings
            changed |= {key for key, value in then.items() if now.get(key, "gone") != value}
        return sorted(changed - {"source.path"})

    @cached_property
    def stored_rows(self) -> Manifest | None:
        """The result that holds the month's rows."""
        return self._committed.get(self.workspace.source_step.name)

    @cached_property
    def offer(self) -> str:
        """A fingerprint of the month's raw files as they are now, and of how they are read."""
        return fingerprint([self._raw_digests, self.workspace.settings.values(["timezone", "source"])])

    @cached_property
    def raw_rows_changed(self) -> bool:
        """Whether a file behind the stored rows has been rewritten, or has gone and taken rows of the month along."""
        if not (stored := self.stored_rows):
            return False
        if self._gone_files and (self.has_new_rows or self._raw_rows != stored.facts.get("raw_rows")):
            return True
        return bool(self._changed_files)

    @property
    def files_have_gone(self) -> bool:
        return bool(self._gone_files)

    @cached_property
    def has_new_rows(self) -> bool:
        """Whether some file with rows of the month is not behind the stored rows."""
        known = set(self._recorded_files.values())
        return any(file.digest not in known and self.month.key in file.months for file in self._raw_files)

    @cached_property
    def _replaced_too_soon(self) -> dict[str, Manifest]:
        """The results behind the stored rows that a later run has replaced, from other files, before it stopped."""
        made_from, found = self.stored_rows.inputs.upstream if self.stored_rows else {}, {}
        for name, shown in self.store.published().items():
            step, latest = self.workspace.steps.get(name), self._committed[name].inputs
            is_replaced = (latest.files, latest.settings) != (shown.inputs.files, shown.inputs.settings)
            if step and step.reads_raw and is_replaced and made_from.get(name) == shown.version:
                found[name] = shown
        return found

    @cached_property
    def _raw_files(self) -> list[raw_rows.RawFile]:
        return raw_rows.raw_files(self.workspace, self.month)

    @cached_property
    def _raw_digests(self) -> dict[str, str]:
        return {file.name: file.digest for file in self._raw_files}

    @cached_property
    def _raw_rows(self) -> int:
        return raw_rows.rows_in(self._raw_files, self.month)

    @cached_property
    def _recorded_files(self) -> dict[str, str]:
        others = self._other_files(self.workspace.source_step)
        files = self.stored_rows.inputs.files if self.stored_rows else {}
        return {name: digest for name, digest in files.items() if name not in others}

    @cached_property
    def _absent_files(self) -> list[str]:
        """The files behind the stored rows whose contents are no longer there, under any name."""
        absent = set(self._recorded_files.values()) - set(self._raw_digests.values())
        if absent:
            absent -= self.workspace.raw_index.held(absent)
        return [name for name, digest in self._recorded_files.items() if digest in absent]

    @cached_property
    def _gone_files(self) -> list[str]:
        return sorted(set(self._absent_files) - set(self._changed_files))

    @cached_property
    def _changed_files(self) -> list[str]:
        return sorted(self.workspace.raw_index.present(self._absent_files)) if self._absent_files else []

    def _other_files(self, step: Step) -> dict[str, str]:
        return {name: digest for pattern in step.paths for name, digest in self.workspace.digests(pattern).items()}

    def _files(self, step: Step) -> dict[str, str]:
        return self._other_files(step) | (self._raw_digests if step.reads_raw else {})
