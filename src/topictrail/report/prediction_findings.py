"""What the scores can be used for, by the backtest, beside the best simple method."""

from collections.abc import Callable, Iterator

import polars as pl

from topictrail.report.wording import counted, day, percent
from topictrail.workspace.release import Release
from topictrail.workspace.summary import (
    A_VISIT_EARLIER,
    CART_RULE,
    LAPSED_DAYS,
    RECALL_EARLY,
    Gain,
    Outcome,
    OutcomeTest,
)

_OURS = "topictrail"
_LIFT, _PRECISION, _JUST_BEFORE = "top-decile lift", "average precision", "top-1 accuracy"
_LOW_DECILES = 8
_PLAIN_NAMES = {
    "LDA": "the subjects of the pages seen",
    "viewed, then best sellers": "what they viewed, then the best sellers",
    "viewed, then EASE": "what they viewed, then what others view with it",
}
_AWAY = {"recent": f"seen in the last {LAPSED_DAYS} days", "lapsed": "away for longer"}


class PredictionFindings:
    def __init__(self, release: Release) -> None:
        self._prediction, self._figures = release.shop.prediction, release.table("backtest")
        self._tested, self._has_orders = self._prediction.backtest, bool(release.shop.orders)
        self._calibration = release.table("calibration")
        self._has_categories = bool(release.scan("orders").select("category").count().collect().item())

    def leading(self) -> Iterator[str]:
        if self._has_orders:
            yield from self._purchases(self._tested.purchase)
        if self._has_categories:
            yield from self._categories(self._tested.category)

    def further(self) -> Iterator[str]:
        """Yield what a reader needs before relying on the scores."""
        tested, served = self._tested, self._prediction.served
        applies = {"purchase": self._has_orders, "category": self._has_categories}
        for outcome, method in served.items():
            if not method.startswith(_OURS) and applies.get(outcome):
                why = "did best" if method == getattr(tested, outcome).winner else "is all that so few orders allow"
                yield f"The {outcome} scores come from a simple method, {_plainly(method)}, which {why}."
        if (
            (gain := tested.purchase.gains.get(_LIFT))
            and gain.rival != CART_RULE
            and CART_RULE in self._figures["method"]
        ):
            lift = self._figure("purchase", CART_RULE, _LIFT)
            yield f"The tenth who {CART_RULE} led to an order {lift:.1f} times as often as the average."
        if (gain := tested.purchase.gains.get(_PRECISION)) and gain.low > 0:
            yield "For a short list, from the very top, the scores beat every simple method by more than chance."
        if tested.category.orders and tested.category.earlier_orders and tested.category.gains:
            yield f"Just before an order, {self._accuracy(_JUST_BEFORE, tested.category.orders)}"
        if buyers := {
            name: each for name, each in tested.purchase.buyers.items() if max(each.expected, each.actual) >= 1
        }:
            parts = (
                f"{each.expected:,.0f} expected buyers among visitors {_AWAY[name]}, where {each.actual:,.0f} bought"
                for name, each in buyers.items()
            )
            yield f"In the test, nightly scores added up to {', and to '.join(parts)}."
        low = self._calibration.filter(pl.col("decile") <= _LOW_DECILES)
        if 2 * (low["predicted"] > low["high"]).sum() >= len(low) > 0:
            predicted, actual = map(percent, low.select("predicted", "actual").mean().row(0))
            yield (
                f"Low scores ran high in the test: all but the top fifth of sessions were given {predicted} on "
                f"average, and {actual} led to an order. Rank by them, but do not budget on them."
            )
        if tested.items:
            yield from self._items(tested.items)

    def for_analysts(self) -> Iterator[str]:
        if _PRECISION in self._tested.purchase.gains:
            yield "Average precision was " + "".join(self._compared("purchase", _PRECISION, "{:.3f}".format))
        for row in self._figures.filter(method="gain from intents").to_dicts():
            amount = f"{row['value']:.3f}" if row["low"] > 0 else "nothing measurable"
            scores = "recommendations" if row["outcome"] == "items" else f"{row['outcome']} scores"
            yield f"Intents add {amount} to the {scores}' {row['measure']}."

    def _purchases(self, test: OutcomeTest) -> Iterator[str]:
        if test.untested:
            yield f"Purchase probabilities are untested, because {test.untested}."
        elif (gain := test.gains.get(_LIFT)) and test.moments and self._tested.cut_off:
            advice = "Use the scores to choose whom to contact"
            if self._figures.filter(measure=_LIFT, method=test.winner)["low"].item() <= 1:
                advice = "The scores cannot yet tell whom to contact"
            elif gain.low <= 0:
                advice = "The scores can choose whom to contact, and so can a simple method"
            served, comparison = self._compared("purchase", _LIFT, "{:.1f}".format)
            yield (
                f"{advice}. Of sessions without an order, the tenth that scored highest led to one within "
                f"{self._prediction.horizon_days:g} days {served} times as often as the average{comparison} "
                f"The test had {counted(test.moments, 'sessions')} after {day(self._tested.cut_off)}, "
                f"of which {test.purchases:,} led to an order."
            )

    def _categories(self, test: OutcomeTest) -> Iterator[str]:
        if test.untested:
            yield f"Predicted categories are untested, because {test.untested}."
        elif test.earlier_orders:
            accuracy = self._accuracy(A_VISIT_EARLIER, test.earlier_orders)
            yield f"A visit before an order, which is when a campaign can act, {accuracy}"
        elif test.orders and test.gains:
            yield f"Just before an order, {self._accuracy(_JUST_BEFORE, test.orders)}"

    def _items(self, test: OutcomeTest) -> Iterator[str]:
        if test.untested:
            yield f"Recommendations are untested, because {test.untested}."
        elif test.orders and RECALL_EARLY in test.gains:
            served, comparison = self._compared("items", RECALL_EARLY, percent)
            yield (
                f"After a buyer's first three views, ten recommended items held {served} of what they went on to buy"
                f"{comparison} The test had {counted(test.orders, 'orders')}."
            )

    def _accuracy(self, measure: str, orders: int) -> str:
        served, comparison = self._compared("category", measure, percent)
        size = counted(orders, "orders")
        return f"the predicted category was among those bought {served} of the time{comparison} The test had {size}."

    def _compared(self, outcome: Outcome, measure: str, shown: Callable[[float], str]) -> tuple[str, str]:
        """Return the winner's figure, which is the served one's, and the rest of a sentence that compares it."""
        test: OutcomeTest = getattr(self._tested, outcome)
        gain = test.gains[measure]
        served, simple, full = (self._figure(outcome, method, measure) for method in (test.winner, gain.rival, _OURS))
        if test.winner.startswith(_OURS):
            other = f"{shown(simple)} for the best simple method ({_plainly(gain.rival)})"
        else:
            other = f"{shown(full)} for topictrail's own model, which is not the one in use"
        is_tested = test.winner.startswith(_OURS) or test.winner == gain.rival
        return shown(served), f", against {other}.{_verdict(gain) if is_tested else ''}"

    def _figure(self, outcome: Outcome, method: str, measure: str) -> float:
        return self._figures.filter(outcome=outcome, method=method, measure=measure)["value"].item()


def _plainly(method: str) -> str:
    return _PLAIN_NAMES.get(method, method.partition(",")[0])


def _verdict(gain: Gain) -> str:
    if gain.low == gain.high == 0:
        return " There is no difference."
    return " The difference could be chance." if gain.low <= 0 <= gain.high else " The difference is beyond chance."
