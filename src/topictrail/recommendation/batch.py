"""Recommend for many visitors at once, from their events."""

import numpy as np
import polars as pl

from topictrail.models.incidence import Incidence
from topictrail.models.prediction.history import PredictionPoints
from topictrail.models.threads import in_parallel, spans
from topictrail.prediction.features import FeatureEncoder
from topictrail.recommendation.recommender import Purchases, Recommender
from topictrail.shop.event_arrays import EventArrays

_VISITORS_AT_ONCE = 2048


def recommend_for(
    visitors: pl.DataFrame,
    events: EventArrays,
    pages: tuple[Incidence, np.ndarray],
    bought: Purchases,
    encoder: FeatureEncoder,
    recommender: Recommender,
    top: int,
    as_of: int = 0,
) -> pl.DataFrame:
    """Return `visitor`, `rank`, `item`, `score` and `name`, as of `as_of` or each visitor's last event.

    `visitors` has each `visitor`, their `visitor_hash` and their `place` among the events. `pages` are each page's
    activities, as the encoder numbers them, and its product.
    """
    activities, products = pages

    def recommend(rows: slice) -> pl.DataFrame:
        own = visitors[rows]
        some = events.of(own["place"].to_numpy())
        first, stop = some.visitor_starts[:-1], some.visitor_starts[1:]
        history, points = (
            some.history(activities),
            PredictionPoints(first, stop, np.maximum(some.time[stop - 1], as_of)),
        )
        mixes, owners = encoder.mixes(history, PredictionPoints.of(*points)), own["visitor_hash"].to_numpy()
        ranked = recommender.recommend(history, products[some.page], points, mixes, owners, bought, top)
        return recommender.table(own["visitor"], *ranked)

    return pl.concat(in_parallel(recommend, spans(len(visitors), _VISITORS_AT_ONCE) or [slice(0)]))
