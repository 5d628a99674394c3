"""The one policy that says when a model is fitted again. Until it gives a reason, the model stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

GROWTH = 1.5
"""A refit follows growth by this factor, or shrinking by it."""
WORSE_FIT = 0.75
"""New sessions fit clearly worse below this share of the similarity that the model had to its own last ones."""
CORRECTED = {"events": 0.01, "documents": 0.01, "orders": 0.0, "buyers": 0.05}
"""Corrections count above these shares. A few events change with every late file, and buyers with every login."""


class Cause(Enum):
    FIRST = auto()
    SETTINGS = auto()
    REQUESTED = auto()
    SIZE = auto()
    WORSE_FIT = auto()
    UPGRADE = auto()
    ERASED = auto()
    CORRECTED = auto()
    NEW_INTENTS = auto()
    DUE = auto()


@dataclass(frozen=True)
class Reason:
    cause: Cause
    text: str = field(compare=False)
    """Completes a sentence such as "The intents were refitted, because"."""


FIRST_FIT = Reason(Cause.FIRST, "this is the first run")


@dataclass(frozen=True)
class Drift:
    """What has changed since a model was fitted. Each model fills in what bears on it."""

    settings: Sequence[str] = ()
    requested: bool = False
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Counts, such as of sessions: then and now."""
    fit: float = 1
    """How well new sessions fit, as a share of how well the model's own did."""
    upgraded: bool = False
    """Nothing is known of the data that it was fitted on."""
    erased: bool = False
    corrected: Mapping[str, float] = field(default_factory=dict)
    """The shares of the events, orders, buyers or documents of that time which have since changed or gone."""
    new_intents: bool = False
    backtest_due: bool = False


def refit_reason(drift: Drift) -> Reason | None:
    """Return the first reason to fit a model again, or None if it stands."""
    if drift.settings:
        return Reason(
            Cause.SETTINGS, f"the setting{'s' * (len(drift.settings) > 1)} {' and '.join(drift.settings)} changed"
        )
    if drift.requested:
        return Reason(Cause.REQUESTED, "a refit was asked for")
    for name, (then, now) in drift.sizes.items():
        if then != now and max(then, now) >= GROWTH * min(then, now):
            return Reason(Cause.SIZE, f"{name} have {'grown' if now > then else 'fallen'} from {then:,} to {now:,}")
    if drift.fit < WORSE_FIT:
        return Reason(Cause.WORSE_FIT, f"new sessions fit {1 - drift.fit:.0%} worse than those before the last fit")
    if drift.upgraded:
        return Reason(Cause.UPGRADE, "topictrail was upgraded")
    if drift.erased:
        return Reason(Cause.ERASED, "a visitor was erased")
    for name, share in drift.corrected.items():
        if share > CORRECTED[name]:
            return Reason(
                Cause.CORRECTED,
                "past orders have other buyers or times"
                if name == "buyers"
                else f"stored {name} were corrected or removed",
            )
    if drift.new_intents:
        return Reason(Cause.NEW_INTENTS, "the intents changed")
    return Reason(Cause.DUE, "the backtest was due") if drift.backtest_due else None
