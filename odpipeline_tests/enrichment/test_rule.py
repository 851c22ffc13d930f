import pytest

from odpipeline.enrichment import rule


def never():
    pytest.fail("NMI was computed after stage 1 had failed")


def test_the_papers_figures_replay():
    figures = [
        ("coordinates", 0.680, 0.977, lambda: 0.778),
        ("duration", 0.686, 0.978, lambda: 0.787),
        ("hour", 0.564, 0.918, never),
        ("day_period", 0.899, 0.998, lambda: 0.847),
        ("route_distance", 0.920, 0.999, lambda: 0.970),
    ]
    reference, record = rule.baseline(0.528, 0.908), []
    for candidate in figures:
        decision = rule.judge(reference, *candidate)
        record.append((decision.outcome, decision.epoch, decision.reference, decision.nmi))
        reference = decision if decision.is_epoch else reference
    assert record == [
        ("accepted", 1, "baseline", 0.778),
        ("accepted", 2, "coordinates", 0.787),
        ("rejected_stage1", None, "duration", None),
        ("accepted", 3, "duration", 0.847),
        ("accepted", 4, "day_period", 0.970),
    ]


@pytest.mark.parametrize(("entropy", "diversity"), [(0.5, 0.95), (0.6, 0.9), (0.5, 0.9), (0.6, 0.8)])
def test_a_tie_or_a_loss_on_either_indicator_fails_stage_1(entropy, diversity):
    assert rule.judge(rule.baseline(0.5, 0.9), "x", entropy, diversity, never).outcome == "rejected_stage1"


def test_stage_2_takes_any_first_nmi_and_then_a_tie():
    first = rule.judge(rule.baseline(0.5, 0.9), "x", 0.6, 0.91, lambda: 0.0)
    assert first.outcome == "accepted"
    second = rule.judge(first, "y", 0.7, 0.92, lambda: 0.75)
    assert rule.judge(second, "z", 0.8, 0.93, lambda: 0.75).outcome == "accepted"
    lower = rule.judge(second, "z", 0.8, 0.93, lambda: 0.74999)
    assert (lower.outcome, lower.epoch) == ("rejected_stage2", None)
    assert "NMI 0.74999 is below 0.75000" in lower.reason
