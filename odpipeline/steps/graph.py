"""Every step that the settings call for, in an order in which they can run."""

from odpipeline.engine.step import Step
from odpipeline.settings.model import Settings
from odpipeline.steps import (
    cluster_profiles,
    decision_record,
    detections,
    epochs,
    evidence,
    exports,
    handoff,
    hdbscan_mask,
    month_comparison,
    od_tensor,
    report,
    routes,
    sensors,
    studies,
    transitions,
)


def steps_of(settings: Settings) -> dict[str, Step]:
    steps = [
        sensors.sensors_step(settings),
        detections.detections_step(settings),
        transitions.transitions_step(settings),
        od_tensor.od_tensor_step(settings),
        *routes.routes_step(settings),
        hdbscan_mask.mask_step(settings),
        *epochs.epoch_steps(settings),
        decision_record.decisions_step(settings),
        handoff.handoff_step(settings),
        evidence.evidence_step(settings),
        *studies.study_steps(settings),
        cluster_profiles.profiles_step(settings),
        month_comparison.month_comparison_step(settings),
        exports.exports_step(settings),
    ]
    steps.append(report.report_step(settings, steps))
    return {step.name: step for step in steps}
