"""Mini-batch k-means run directly on the cells of every representation, to show what BIRCH contributes."""

from functools import partial

import numpy as np

from odpipeline.clustering import indicators
from odpipeline.clustering.kmeans import minibatch_kmeans
from odpipeline.compute.jobs import Job, finish
from odpipeline.enrichment import epochs
from odpipeline.enrichment.evidence import retake_steps
from odpipeline.enrichment.refits import Refits
from odpipeline.enrichment.studies.result import StudyResult, listed
from odpipeline.enrichment.variable import Variable, assemble
from odpipeline.feedback.measuring import measured
from odpipeline.settings.method import Characterisation, Engine
from odpipeline.warehouse.tables.studies import ABLATION_COSTS, ABLATION_SUMMARY


def study_ablation(refits: Refits) -> StudyResult:
    chain, finished = refits.chain, refits.finished
    work = partial(_standalone, chain.k, chain.options, chain.engine)
    jobs: dict[tuple[str, ...], Job] = {
        (f"labels of {name}", f"cost of {name}"): Job(work, chain.variables(chain.recipe(name)))
        for name in chain.fitted
    }
    finish(refits.compute, jobs, finished)
    retaken = retake_steps(chain, lambda name: finished[f"labels of {name}"])
    rows = []
    for name, fitted in chain.fitted.items():
        (ours, labels), standalone = fitted.epoch, finished[f"labels of {name}"]
        seconds, peak_memory_mb = finished[f"cost of {name}"]
        rows.append(
            vars(ours)
            | {f"standalone_{key}": value for key, value in vars(retaken[name]).items()}
            | {"k_occupied": epochs.occupied(labels), "standalone_k_occupied": epochs.occupied(standalone)}
            | {"agreement": indicators.nmi(labels, standalone), "seconds": seconds, "peak_memory_mb": peak_memory_mb}
        )

    def span(column: str, style: str) -> str:
        values = [row[column] for row in rows]
        return " to ".join(dict.fromkeys(format(end, style) for end in (min(values), max(values))))

    changed = [name for name in chain.candidates if retaken[name].is_epoch != chain.decision(name).is_epoch]
    words = (
        f"Without BIRCH, k-means occupies {span('standalone_k_occupied', ',')} of the {chain.k:,} labels, against "
        f"{span('k_occupied', ',')} with it. The two partitions agree with an NMI of {span('agreement', '.2f')}. "
        f"Decisions that would change: {listed(changed)}."
    )
    return StudyResult(words, {table: table.from_rows(rows) for table in (ABLATION_SUMMARY, ABLATION_COSTS)})


def _standalone(k: int, options: Characterisation, engine: Engine, *variables: Variable) -> list[np.ndarray]:
    with measured() as cost:
        _, matrix = assemble(variables)
        fit = minibatch_kmeans(
            matrix[:], k, seed=options.seed, batch_size=options.batch_size, n_init=options.n_init, engine=engine
        )
    return [fit.labels, np.array([cost.seconds, cost.peak_memory_mb])]
