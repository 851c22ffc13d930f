"""The step that says how far each decision can be trusted."""

import numpy as np
import polars as pl

from odpipeline.compute.resource import open_compute
from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.enrichment.evidence import weigh
from odpipeline.enrichment.refits import Refits
from odpipeline.feedback.markdown import markdown_table
from odpipeline.mobility.cells import Cells
from odpipeline.settings.model import Settings
from odpipeline.steps.decision_record import DECISIONS
from odpipeline.steps.epochs import FIT_SETTINGS, epoch_name
from odpipeline.steps.shared.stored_chain import chain_steps, read_chain
from odpipeline.steps.shared.stored_variables import read_cells, retained_mask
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
    )


def _evidence(context: StepContext) -> None:
    chain = read_chain(context)
    ends = None
    if any(fitted.variable.level == "pair" for fitted in chain.fitted.values()):
        ends = pair_ends(read_cells(context, among=retained_mask(context)))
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


def pair_ends(cells: Cells) -> np.ndarray:
    """For each pair, the numbers of its origin and its destination."""
    ends = np.empty((cells.pairs.keys.height, 2), np.intp)
    ends[cells.pairs.of_cell] = cells.at_ends("origin", "destination").of_cell
    return ends
