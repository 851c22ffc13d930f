"""The paper's two-stage rule (its section 3.6)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

Outcome = Literal["baseline", "accepted", "rejected_stage1", "rejected_stage2", "skipped"]
BASELINE = "baseline"


@dataclass(frozen=True)
class Decision:
    candidate: str
    outcome: Outcome
    reason: str
    reference: str | None = None
    epoch: int | None = None
    entropy: float | None = None
    diversity: float | None = None
    nmi: float | None = None
    reference_entropy: float | None = None
    reference_diversity: float | None = None
    reference_nmi: float | None = None

    @property
    def is_epoch(self) -> bool:
        return self.epoch is not None


def baseline(entropy: float, diversity: float) -> Decision:
    return Decision(BASELINE, "baseline", "Epoch 0: the structural columns alone.", None, 0, entropy, diversity)


def skip(reference: Decision | None, candidate: str, reason: str) -> Decision:
    """There is no reference in a month without clusters, where the baseline is skipped too."""
    return Decision(candidate, "skipped", reason, reference.candidate if reference else None)


def judge(reference: Decision, candidate: str, entropy: float, diversity: float, nmi: Callable[[], float]) -> Decision:
    """Judges a candidate against the latest accepted epoch. `nmi` is called only if stage 1 is passed."""
    if reference.epoch is None or reference.entropy is None or reference.diversity is None:
        raise ValueError(f"{reference.candidate} is not an accepted epoch, so it cannot be a reference")
    indicators = {"entropy": (entropy, reference.entropy), "diversity": (diversity, reference.diversity)}
    failed = [
        "{} {} is not above {}".format(name, *_told_apart(ours, theirs))
        for name, (ours, theirs) in indicators.items()
        if not ours > theirs
    ]
    decision = Decision(
        candidate,
        "rejected_stage1",
        f"Rejected at stage 1 against {reference.candidate}: {' and '.join(failed)}.",
        reference.candidate,
        entropy=entropy,
        diversity=diversity,
        reference_entropy=reference.entropy,
        reference_diversity=reference.diversity,
        reference_nmi=reference.nmi,
    )
    if failed:
        return decision

    continuity = nmi()
    if reference.nmi is None:
        stage_2 = f"NMI {continuity:.3f} is the first, and sets the bar"
    else:
        shown, bar = _told_apart(continuity, reference.nmi)
        if continuity < reference.nmi:
            reason = f"Rejected at stage 2 against {reference.candidate}: NMI {shown} is below {bar}."
            return replace(decision, outcome="rejected_stage2", reason=reason, nmi=continuity)
        stage_2 = f"NMI {shown} is at least {bar}"
    gains = " and ".join("{} {} is above {}".format(name, *_told_apart(*pair)) for name, pair in indicators.items())
    reason = f"Accepted against {reference.candidate}: {gains}; {stage_2}."
    return replace(decision, outcome="accepted", reason=reason, nmi=continuity, epoch=reference.epoch + 1)


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with enough decimals to show that they differ."""
    decimals = next((digits for digits in range(3, 17) if f"{first:.{digits}f}" != f"{second:.{digits}f}"), 3)
    return f"{first:.{decimals}f}", f"{second:.{decimals}f}"
