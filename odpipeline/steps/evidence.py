"""The step that says how far each decision can be trusted."""

import polars as pl

from odpipeline.compute.resource import open_compute
from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.enrichment.evidence import weigh
from odpipeline.enrichment.refits import Refits
from odpipeline.feedback.markdown import markdown_table
from odpipeline.settings.model import Settings
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import FIT_SETTINGS, epoch_name
from odpipeline.steps.shared.stored_chain import chain_steps, read_chain
from odpipeline.steps.shared.stored_variables import no_clusters, read_cells, retained_mask
from odpipeline.warehouse.tables.evidence import EVIDENCE, EVIDENCE_SEEDS

_REMARKED = ("verdict", "seeds", "seeds_accepting", "explained_variance", "p_value", "explanation")


def evidence_step(settings: Settings) -> Step:
    return Step(
        "evidence",
        "enrichment",
        f"Each step again under other seeds, and a permutation test. It changes no decision. {EVIDENCE.description}",
        _evidence,
        [EVIDENCE, EVIDENCE_SEEDS],
        reads=["sensors", "od_tensor", *chain_steps(settings)],
        settings=[*FIT_SETTINGS, "evidence"],
        column_sources={"candidate": [f"{DECISIONS}.candidate"], "verdict": [f"{DECISIONS}.outcome"]},
        revision=2,
    )


def _evidence(context: StepContext) -> None:
    if reason := no_clusters(context):
        return context.note(skipped=reason)
    chain = read_chain(context)
    ends = None
    if any(fitted.variable.level == "pair" for fitted in chain.fitted.values()):
        ends = read_cells(context, among=retained_mask(context)).pair_ends("origin", "destination").of_cell
    with open_compute(context.settings.compute) as compute:
        verdicts, by_seed = weigh(Refits(chain, compute, {}), context.settings.evidence, ends)
    evidence = EVIDENCE.from_rows(verdicts)
    context.write(EVIDENCE, evidence)
    context.write(EVIDENCE_SEEDS, EVIDENCE_SEEDS.from_rows(by_seed))

    outcomes = pl.Series("outcome", [chain.decision(name).outcome for name in chain.candidates], pl.String)
    shown = evidence.select("candidate", outcomes, *_REMARKED)
    context.previews["decisions"] = markdown_table(shown)
    summary = "; ".join(f"{name}: {outcome}, {verdict}" for name, outcome, verdict, *_ in shown.iter_rows())
    context.note(verdicts=summary)
    context.remarks[DECISIONS] = {"verdicts": summary}
    context.remarks |= {epoch_name(row["candidate"]): {key: row[key] for key in _REMARKED} for row in verdicts}
