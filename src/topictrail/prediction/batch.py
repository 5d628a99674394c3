"""Score every visitor in a partition."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.models.compiling import in_parallel, one_blas_thread, spans
from topictrail.models.recall import History, Moments
from topictrail.prediction.predictor import REASONS, Predictor, Scores
from topictrail.readers.spellings import TIME
from topictrail.shop.pages import page_matrix
from topictrail.shop.visits import Visits, microseconds
from topictrail.workspace.batches import read

_VISITORS_AT_ONCE = 2048


def score_partition(partition: Path, pages: Path, predictor: Predictor, as_of: datetime | None) -> pl.DataFrame:
    """As of `as_of`, or of a visitor's last event if that is later."""
    visits, matrix = Visits.load(partition), page_matrix(pages, predictor.terms)
    history = History(visits.time, visits.kind, visits.page, matrix.indptr, matrix.indices)
    first, stop = visits.visitor_starts[:-1], visits.visitor_starts[1:]
    moments = Moments(first, stop, np.maximum(visits.time[stop - 1], microseconds(as_of) if as_of else 0))
    with one_blas_thread():
        parts = in_parallel(
            lambda rows: predictor.score(history, Moments(*(field[rows] for field in moments))),
            spans(len(first), _VISITORS_AT_ONCE) or [slice(0)],
        )
    scores = Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def named(names: pl.Series, places: np.ndarray) -> pl.Series:
        return names.gather(pl.Series(places).replace(-1, None))

    columns = {
        "as_of": pl.Series(moments.as_of).cast(TIME),
        "purchase_probability": pl.Series(scores.purchase_probability),
    }
    for rank, suffix in enumerate(("", "_2", "_3")):
        columns[f"category{suffix}"] = named(predictor.categories, scores.categories[:, rank])
        columns[f"category_probability{suffix}"] = pl.Series(scores.category_probabilities[:, rank], nan_to_null=True)
    columns["intent"] = pl.Series(scores.intent, dtype=pl.Int32).replace(-1, None)
    for rank, suffix in enumerate(("", "_2")):
        columns[f"reason{suffix}"] = named(pl.Series(list(REASONS)), scores.reasons[:, rank])
    return read(partition / "visitors.parquet").select("visitor", **columns)
