"""Reads a month's fitted chain back, for the steps that question it."""

from odpipeline.engine.context import StepContext
from odpipeline.enrichment import epochs, rule
from odpipeline.enrichment.refits import Chain, Fitted
from odpipeline.settings.model import Settings
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import chain_of, epoch_name, read_epoch
from odpipeline.steps.shared.stored_variables import read_variable, retained_structure
from odpipeline.warehouse.tables.enrichment import EPOCH_TREES


def chain_steps(settings: Settings) -> list[str]:
    """What a step must declare that it reads, to call `read_chain`."""
    return ["hdbscan_mask", *map(epoch_name, chain_of(settings)), DECISIONS]


def read_chain(context: StepContext) -> Chain:
    fitted, k = {}, context.upstream["hdbscan_mask"].facts["k"]
    for name in chain_of(context.settings):
        result = context.upstream[epoch_name(name)]
        if result.facts["outcome"] == "skipped":
            continue
        member, nearest = result.read(EPOCH_TREES, "member", "nearest")
        sizes = result.facts["leaf_nodes"], result.facts["subclusters"]
        tree = epochs.Tree(None if member.has_nulls() else member.to_numpy(), nearest.to_numpy(), *sizes)
        variable = retained_structure(context) if name == rule.BASELINE else read_variable(result)
        decision, labels = read_epoch(result)
        fitted[name] = Fitted(variable, epochs.Epoch(decision, epochs.narrowed(labels, k)), tree)
    return Chain(fitted, k, context.settings.characterisation, context.settings.engine)
