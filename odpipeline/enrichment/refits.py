"""A month's fitted chain, and other fits of the same variables. None is made twice, and stored CF-trees are reused."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.characterisation import restore_summary, summarise
from odpipeline.clustering.workers import Workers
from odpipeline.compute.jobs import Compute, Finished, Job, finish
from odpipeline.enrichment import epochs, rule
from odpipeline.enrichment.shuffling import Shuffle, shuffled
from odpipeline.enrichment.variable import Variable, assemble
from odpipeline.settings.method import Characterisation, Engine


class Recipe(NamedTuple):
    """Everything that determines a partition of the retained cells."""

    candidates: tuple[str, ...]
    """Those beside the structural columns, in the configured order."""
    k: int
    options: Characterisation
    shuffles: tuple[Shuffle | None, ...]
    """One for each candidate; None for its real values."""

    def with_options(self, **changes: float) -> Recipe:
        return self._replace(options=self.options.model_copy(update=changes))

    @property
    def tree(self) -> tuple:
        """What its CF-tree depends on."""
        return self.candidates, self.shuffles, self.options.threshold, self.options.branching_factor


class Fitted(NamedTuple):
    variable: Variable
    """The candidate or, for the baseline, the structure."""
    epoch: epochs.Epoch
    tree: epochs.Tree


@dataclass(frozen=True)
class Chain:
    fitted: dict[str, Fitted]
    """The baseline, then each candidate that was not skipped. Empty if the month has no clusters."""
    k: int
    options: Characterisation
    engine: Engine

    @property
    def candidates(self) -> list[str]:
        return list(self.fitted)[1:]

    def decision(self, name: str) -> rule.Decision:
        return self.fitted[name].epoch.decision

    def reference(self, name: str) -> Fitted:
        return self.fitted[self.decision(name).reference or rule.BASELINE]

    def recipe(self, name: str) -> Recipe:
        """The recipe of the partition that the decision was about."""
        reference = self.decision(name).reference
        return self.extended(self.recipe(reference), name) if reference else Recipe((), self.k, self.options, ())

    def extended(self, recipe: Recipe, candidate: str, shuffle: Shuffle | None = None) -> Recipe:
        shuffles = dict(zip(recipe.candidates, recipe.shuffles, strict=True)) | {candidate: shuffle}
        names = tuple(name for name in self.candidates if name in shuffles)
        return recipe._replace(candidates=names, shuffles=tuple(shuffles[name] for name in names))

    def variables(self, recipe: Recipe) -> list[Variable]:
        return [self.fitted[name].variable for name in (rule.BASELINE, *recipe.candidates)]


class Refits:
    def __init__(self, chain: Chain, compute: Compute, finished: Finished) -> None:
        self.chain, self.compute, self.finished = chain, compute, finished
        self._stored = {chain.recipe(name): fitted for name, fitted in chain.fitted.items()}
        self._trees = {recipe.tree: fitted.tree for recipe, fitted in self._stored.items()}

    def fit(self, recipes: Iterable[Recipe]) -> None:
        by_tree = defaultdict(list)
        for recipe in dict.fromkeys(recipes):
            if recipe not in self._stored and repr(recipe) not in self.finished:
                by_tree[recipe.tree].append(recipe)
        jobs = {
            tuple(map(repr, group)): Job(
                partial(_partitions, group, self.chain.engine), [self._trees.get(tree), *self.chain.variables(group[0])]
            )
            for tree, group in by_tree.items()
        }
        finish(self.compute, jobs, self.finished)

    def labels(self, recipe: Recipe) -> np.ndarray:
        return self._stored[recipe].epoch.labels if recipe in self._stored else self.finished[repr(recipe)]


def _partitions(
    recipes: Sequence[Recipe], engine: Engine, tree: epochs.Tree | None, structure: Variable, *candidates: Variable
) -> list[np.ndarray]:
    """The recipes share one CF-tree."""
    options, shuffles = recipes[0].options, zip(candidates, recipes[0].shuffles, strict=True)
    _, matrix = assemble([structure, *(shuffled(real, shuffle) if shuffle else real for real, shuffle in shuffles)])
    if tree and tree.member is not None:
        summary = restore_summary(matrix, tree.member, tree.nearest, tree.leaf_nodes)
    else:
        summary = summarise(matrix, options.threshold, options.branching_factor, engine=engine)

    def labels(recipe: Recipe) -> np.ndarray:
        return epochs.narrowed(epochs.labels_from(summary, recipe.k, recipe.options, engine), recipe.k)

    # Whole fits side by side keep the cores busier than one fit on all of them. scikit-learn has its own threads.
    with Workers() as workers:
        return workers.map(labels, recipes) if engine == "compiled" else list(map(labels, recipes))
