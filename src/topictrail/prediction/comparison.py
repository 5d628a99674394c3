"""Set the methods for one outcome beside each other, on the same examples and the same resamples of visitors."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from topictrail.prediction import metrics
from topictrail.prediction.candidates import FULL, NO_INTENTS
from topictrail.prediction.examples import Examples
from topictrail.workspace.summary import Gain, Outcome, OutcomeTest

_INTERVAL = dict.fromkeys(["low", "high"], pl.Float64)
_FIGURES = {"outcome": pl.String, "method": pl.String, "measure": pl.String, "value": pl.Float64} | _INTERVAL
CALIBRATION = {"decile": pl.Int32, "predicted": pl.Float64, "actual": pl.Float64} | _INTERVAL


class Comparison(NamedTuple):
    """How the candidates for one outcome did."""

    test: OutcomeTest
    figures: pl.DataFrame = pl.DataFrame(schema=_FIGURES)
    calibration: pl.DataFrame = pl.DataFrame(schema=CALIBRATION)

    @classmethod
    def untested(cls, because: str) -> Comparison:
        return cls(OutcomeTest(winner=FULL, untested=because))


def compare(
    outcome: Outcome,
    wanted: dict[tuple[str, str], metrics.Metric],
    decisive: str,
    future: Examples,
    seed: int,
    tie_breaker: str | None = None,
) -> tuple[pl.DataFrame, str, dict[str, Gain]]:
    """Return the figures by method and measure, the winner by the `decisive` one, and the gains by measure.

    A lead that could be chance yields to the method that is clearly best by the `tie_breaker`.
    """

    def best(methods: Iterable[str], measure: str) -> str:
        return max(methods, key=lambda method: wanted[method, measure](future.weight))

    def difference(method: str, other: str, measure: str) -> metrics.Metric:
        return lambda weights: wanted[method, measure](weights) - wanted[other, measure](weights)

    methods, measures = (list(dict.fromkeys(names)) for names in zip(*wanted, strict=True))
    winner, simple = best(methods, decisive), [method for method in methods if method not in (FULL, NO_INTENTS)]
    if tie_breaker and (other := best(methods, tie_breaker)) != winner:
        leads = [difference(winner, other, decisive), difference(other, winner, tie_breaker)]
        own, others = metrics.with_intervals(leads, future.weight, future.visitor, seed)[:, 1]
        winner = other if own <= 0 < others else winner
    rivals = {measure: best(simple, measure) for measure in measures}
    gains = [difference(FULL if winner in simple else winner, rival, measure) for measure, rival in rivals.items()]
    listed = wanted | {("gain from intents", decisive): difference(FULL, NO_INTENTS, decisive)}
    values = metrics.with_intervals([*listed.values(), *gains], future.weight, future.visitor, seed)
    rows = [(outcome, *key, *value) for key, value in zip(listed, values.tolist(), strict=False)]
    intervals = zip(rivals.items(), values[len(listed) :].tolist(), strict=True)
    ahead = {
        measure: Gain(rival=rival, value=value, low=low, high=high)
        for (measure, rival), (value, low, high) in intervals
    }
    return pl.DataFrame(rows, _FIGURES, orient="row"), winner, ahead
