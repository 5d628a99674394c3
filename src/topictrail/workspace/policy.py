"""The one policy that says when a model is fitted again. Until it gives a reason, the model stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

GROWTH = 1.5
"""A refit follows growth by this factor, or shrinking by it."""
WORSE_FIT = 0.75
"""New sessions fit clearly worse below this share of the similarity that the model had to its own last ones."""
CORRECTED = {"events": 0.01, "documents": 0.01, "orders": 0.0, "buyers": 0.05}
"""Corrections count above these shares. A few events change with every late file, and buyers with every login."""


@dataclass(frozen=True)
class Reason:
    cause: Literal["settings", "request", "data", "upkeep"]
    """For upkeep, the data is much as it was, so a model need not look for other topics."""
    text: str = field(compare=False)
    """Completes a sentence such as "The intents were refitted, because"."""


FIRST_FIT = Reason("data", "this is the first run")
BACKTEST_DUE = Reason("upkeep", "the backtest was due")


@dataclass(frozen=True)
class Drift:
    """What has changed since a model was fitted. Each model fills in what bears on it."""

    settings: Sequence[str] = ()
    requested: bool = False
    damaged: bool = False
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Counts, such as of sessions: then and now."""
    fit: float = 1
    """How well new sessions fit, as a share of how well the model's own did."""
    upgraded: bool = False
    """Nothing is known of the data that it was fitted on."""
    erased: Literal["a visitor", "a document"] | None = None
    corrected: Mapping[str, float] = field(default_factory=dict)
    """The shares of the events, orders, buyers or documents of that time which have since changed or gone."""
    new_intents: bool = False
    backtest_due: bool = False


def refit_reason(drift: Drift) -> Reason | None:
    """Return the first reason to fit a model again, or None if it stands."""
    if names := drift.settings:
        return Reason("settings", f"the setting{'s' * (len(names) > 1)} {' and '.join(names)} changed")
    if drift.requested:
        return Reason("request", "a refit was asked for")
    if drift.damaged:
        return Reason("upkeep", "a stored file was damaged")
    for name, (then, now) in drift.sizes.items():
        if then != now and max(then, now) >= GROWTH * min(then, now):
            return Reason("data", f"{name} have {'grown' if now > then else 'fallen'} from {then:,} to {now:,}")
    if drift.fit < WORSE_FIT:
        return Reason("data", f"new sessions fit {1 - drift.fit:.0%} worse than those before the last fit")
    if drift.upgraded or drift.erased:
        return Reason("upkeep", "topictrail was upgraded" if drift.upgraded else f"{drift.erased} was erased")
    for name, share in drift.corrected.items():
        if share > CORRECTED[name] and name == "buyers":
            return Reason("data", "past orders have other buyers or times")
        if share > CORRECTED[name]:
            return Reason("data", f"stored {name} were corrected or removed")
    if drift.new_intents:
        return Reason("data", "the intents changed")
    return BACKTEST_DUE if drift.backtest_due else None
