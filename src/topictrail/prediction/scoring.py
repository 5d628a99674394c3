"""Score every visitor in some events, as the `scores` table."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.models.prediction.history import PredictionPoints
from topictrail.models.threads import in_parallel, one_blas_thread, spans
from topictrail.prediction.predictor import REASONS, Predictor, Scores
from topictrail.readers.times import TIME, microseconds
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import SessionsRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.summary import Prediction

RANK_SUFFIXES = ("", "_2", "_3")
_VISITORS_AT_ONCE = 4096


def score_visitors(
    out: Path,
    partition: TaskResult[SessionsRecord],
    pages: TaskResult[None],
    predictor: TaskResult[Prediction],
    as_of: datetime | None,
) -> None:
    """Score every visitor in one partition."""
    scores = score_table(EventArrays.load(partition), Pages.load(pages), Predictor.load(predictor.path), as_of)
    read(partition / "visitors.parquet").select("visitor").hstack(scores).write_parquet(
        out / "scores.parquet", compression="lz4"
    )


def score_table(events: EventArrays, pages: Pages, predictor: Predictor, as_of: datetime | None) -> pl.DataFrame:
    """Return one row a visitor, scored as of `as_of`, or of their last event if that is later."""
    predictor = predictor.with_categories(pages.categories())
    matrix = pages.matrix(predictor.encoder.terms)
    times = np.maximum(events.time[events.visitor_starts[1:] - 1], microseconds(as_of) if as_of else 0)
    visitors = np.arange(len(times))

    def score(rows: slice) -> Scores:
        some = events.of(visitors[rows])
        points = PredictionPoints.of(some.visitor_starts[:-1], some.visitor_starts[1:], times[rows])
        return predictor.score(some.history(matrix), points)

    def named(names: pl.Series, places: np.ndarray) -> pl.Series:
        return names.gather(pl.Series(places).set(pl.Series(places < 0), None))

    with one_blas_thread():
        parts = in_parallel(score, spans(len(times), _VISITORS_AT_ONCE) or [slice(0)])
    scores = Scores(*map(np.concatenate, zip(*parts, strict=True)))
    columns = {"as_of": pl.Series(times).cast(TIME), "purchase_probability": pl.Series(scores.purchase_probability)}
    for rank, suffix in enumerate(RANK_SUFFIXES):
        columns[f"category{suffix}"] = named(predictor.encoder.categories, scores.categories[:, rank])
        columns[f"category_probability{suffix}"] = pl.Series(scores.category_probabilities[:, rank], nan_to_null=True)
    columns["intent"] = pl.Series(scores.intent, dtype=pl.Int32).replace(-1, None)
    for rank, suffix in enumerate(RANK_SUFFIXES[:2]):
        columns[f"reason{suffix}"] = named(pl.Series(list(REASONS)), scores.reasons[:, rank])
    return pl.DataFrame(columns)
