"""What the scores can be used for, by the backtest, beside the best simple method."""

from collections.abc import Iterator

import polars as pl

from topictrail.report.wording import counted, day, percent
from topictrail.workspace.release import Release
from topictrail.workspace.summary import A_VISIT_EARLIER, Gain, Outcome, OutcomeTest

_OURS, _RULE = "topictrail", "carted or began checkout most recently"
_LIFT, _PRECISION, _JUST_BEFORE = "top-decile lift", "average precision", "top-1 accuracy"
_LOW_DECILES = 8
_AWAY = {"recent": "seen in the last 30 days", "lapsed": "away for longer"}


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
        for outcome, method in served.items():
            if not method.startswith(_OURS) and (self._has_orders if outcome == "purchase" else self._has_categories):
                why = "did best" if method == getattr(tested, outcome).winner else "is all that so few orders allow"
                yield f"The {outcome} scores come from a simple method, {_plainly(method)}, which {why}."
        if (gain := tested.purchase.gains.get(_LIFT)) and gain.rival != _RULE:
            lift = self._figure("purchase", _RULE, _LIFT)
            yield f"The tenth who {_RULE} led to an order {lift:.1f} times as often as the average."
        if (gain := tested.purchase.gains.get(_PRECISION)) and gain.low > 0:
            yield "For a short list, from the very top, the scores beat every simple method by more than chance."
        if tested.category.orders and tested.category.earlier_orders and tested.category.gains:
            yield f"Just before an order, {self._accuracy(_JUST_BEFORE, tested.category.orders)}"
        if buyers := tested.purchase.buyers:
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

    def for_analysts(self) -> Iterator[str]:
        if gain := self._tested.purchase.gains.get(_PRECISION):
            ours, theirs = self._both("purchase", _PRECISION, gain)
            yield f"Average precision was {ours:.3f}, against {theirs:.3f} for “{gain.rival}”. {_verdict(gain)}"
        for row in self._figures.filter(method="gain from intents").to_dicts():
            amount = f"{row['value']:.3f}" if row["low"] > 0 else "nothing measurable"
            yield f"Intents add {amount} to the {row['outcome']} scores' {row['measure']}."

    def _purchases(self, test: OutcomeTest) -> Iterator[str]:
        if test.untested:
            yield f"Purchase probabilities are untested, because {test.untested}."
        elif (gain := test.gains.get(_LIFT)) and test.moments and self._tested.cut_off:
            ours, theirs = self._both("purchase", _LIFT, gain)
            is_useful = self._figures.filter(measure=_LIFT, method=test.winner)["low"].item() > 1
            yield (
                f"{'Use the scores to choose' if is_useful else 'The scores cannot yet tell'} whom to contact. "
                f"Of sessions without an order, the tenth that scored highest led to one within "
                f"{self._prediction.horizon_days:g} days {ours:.1f} times as often as the average, against "
                f"{theirs:.1f} for the best simple method ({_plainly(gain.rival)}). {_verdict(gain)} "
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

    def _accuracy(self, measure: str, orders: int) -> str:
        gain = self._tested.category.gains[measure]
        ours, theirs = self._both("category", measure, gain)
        return (
            f"the predicted category was among those bought {percent(ours)} of the time, against {percent(theirs)} "
            f"for the best simple method ({_plainly(gain.rival)}). {_verdict(gain)} "
            f"The test had {counted(orders, 'orders')}."
        )

    def _both(self, outcome: Outcome, measure: str, gain: Gain) -> tuple[float, float]:
        theirs = self._figure(outcome, gain.rival, measure)
        return theirs + gain.value, theirs

    def _figure(self, outcome: Outcome, method: str, measure: str) -> float:
        return self._figures.filter(outcome=outcome, method=method, measure=measure)["value"].item()


def _plainly(method: str) -> str:
    return "topics with no tracking" if method == "LDA" else method.partition(",")[0]


def _verdict(gain: Gain) -> str:
    if gain.low == gain.high == 0:
        return "There is no difference."
    return "The difference could be chance." if gain.low <= 0 <= gain.high else "The difference is beyond chance."
