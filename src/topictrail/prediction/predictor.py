"""The served predictor: from a visitor's past to a purchase probability, categories, an intent and reasons."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from topictrail.models.prediction.classifier import Classifier
from topictrail.models.prediction.history import History, PredictionPoints
from topictrail.models.threads import in_parallel, one_blas_thread, spans
from topictrail.prediction.features import FeatureEncoder, Features, TargetEncodings
from topictrail.prediction.order_values import expected_order_value
from topictrail.prediction.reasons import Reasons, find_reasons, reason_text
from topictrail.readers.times import TIME, microseconds
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.intents import likeliest_intents
from topictrail.shop.pages import Pages
from topictrail.shop.sessions import SessionsRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, write
from topictrail.workspace.summary import RANK_SUFFIXES, Prediction

TOP = 3
_ENCODER_ARRAYS = ("gap", "category_of", "exposure", "components", "prior", "persistence", "intent_ids")
_VISITORS_AT_ONCE = 8192


class Scores(NamedTuple):
    """One row a point. Positions and ids are -1 where there is none, and numbers are NaN."""

    as_of: np.ndarray
    purchase_probability: np.ndarray
    expected_revenue: np.ndarray
    categories: np.ndarray  # (points, TOP)
    category_probabilities: np.ndarray
    mixes: np.ndarray
    intent: np.ndarray
    reasons: Reasons


@dataclass(frozen=True)
class Predictor:
    encoder: FeatureEncoder
    encodings: TargetEncodings
    purchase: Classifier
    category: Classifier
    order_values: np.ndarray
    """The expected revenue of an order in each category, and last of any order. NaN if orders have no amounts."""
    as_lda: bool
    """Whether the category classifier takes its intent mix from all of a visitor's sessions as one."""

    def with_categories(self, categories: pl.Series) -> Predictor:
        """Return one that can also name categories that are newer than it is, for visitors who have looked at them."""
        encoder = self.encoder.with_categories(categories)
        return replace(self, encoder=encoder, encodings=self.encodings.widened(encoder))

    def score(self, history: History, whole: PredictionPoints) -> Scores:
        """Score points that may each see any number of events."""
        points = PredictionPoints.of(*whole)
        mixes = self.encoder.mixes(history, points)
        features = for_category = self.encoder.encode(history, points, mixes, self.encodings)
        if self.as_lda:
            pooled = self.encoder.mixes(history, points, as_lda=True)
            for_category = self.encoder.encode(history, points, pooled, self.encodings)
        probability = expit(odds := self.purchase.log_odds(features.purchase))
        categories, chances = rank_categories(for_category, self.category, self.encodings.popularity)
        revenue = probability * expected_order_value(self.order_values, categories, chances)
        reasons = find_reasons(history, whole, features.purchase, odds, self.purchase, self.encoder, self.encodings)
        intents = likeliest_intents(mixes, self.encoder.intent_ids)
        return Scores(points.as_of, probability, revenue, categories, chances, mixes, intents, reasons)

    def table(self, scores: Scores) -> pl.DataFrame:
        """Return the columns of `scores`."""
        categories = self.encoder.categories
        columns: dict[str, Any] = {
            "as_of": pl.Series(scores.as_of).cast(TIME),
            "purchase_probability": scores.purchase_probability,
        }
        for rank, suffix in enumerate(RANK_SUFFIXES):
            columns[f"category{suffix}"] = categories.gather(pl.Series(scores.categories[:, rank]).replace(-1, None))
            columns[f"category_probability{suffix}"] = scores.category_probabilities[:, rank]
        columns["intent"] = pl.Series(scores.intent).replace(-1, None)
        for rank, suffix in enumerate(RANK_SUFFIXES[:2]):
            given = pl.DataFrame({name: values[:, rank] for name, values in scores.reasons._asdict().items()})
            distinct = given.unique()
            texts = pl.Series(
                [reason_text(text, n, name, categories) for text, n, name in distinct.rows()], dtype=pl.String
            )
            columns[f"reason{suffix}"] = given.join(
                distinct.with_columns(said=texts), given.columns, maintain_order="left"
            )["said"]
        return pl.DataFrame(columns | {"expected_revenue": scores.expected_revenue}, nan_to_null=True)

    def save(self, folder: Path) -> None:
        self.encoder.terms.to_frame("term").write_parquet(folder / "terms.parquet")
        self.encoder.categories.to_frame("category").write_parquet(folder / "categories.parquet")
        parts = {name: getattr(self, name)._asdict() for name in ("encodings", "purchase", "category")}
        parts["encoder"] = {name: getattr(self.encoder, name) for name in _ENCODER_ARRAYS}
        arrays = {f"{part}.{name}": array for part, own in parts.items() for name, array in own.items()}
        arrays |= {"order_values": self.order_values, "as_lda": self.as_lda}
        np.savez(folder / "predictor.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Predictor:
        with np.load(folder / "predictor.npz", allow_pickle=False) as archive:
            arrays = {name: value if value.ndim else value.item() for name, value in archive.items()}

        def part(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        terms, categories = read(folder / "terms.parquet")["term"], read(folder / "categories.parquet")["category"]
        encoder = FeatureEncoder(terms, categories, **part("encoder."))
        encodings = TargetEncodings(**part("encodings."))
        purchase, category = Classifier(**part("purchase.")), Classifier(**part("category."))
        return cls(encoder, encodings, purchase, category, arrays["order_values"], arrays["as_lda"])


def rank_categories(
    features: Features, classifier: Classifier, popularity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's `TOP` categories (-1 if too few), and the chance that each is among those bought.

    If the chances add up to under half of the candidates' popularity, the rest is added in proportion to popularity.
    Where every order has one category, they add up to one at most.
    """
    real = features.candidates >= 0
    chances, prior = np.zeros((2, *real.shape), np.float32)
    chances[real], prior[real] = classifier.predict(features.category), popularity[features.candidates[real]]
    found, expected = chances.sum(axis=1, keepdims=True), prior.sum(axis=1, keepdims=True)
    chances += np.where(found < expected / 2, 1 - found / np.maximum(expected, 1e-30), 0) * prior
    order = np.argsort(np.where(real, -chances, 1), axis=1, kind="stable")[:, :TOP]
    best, shares = (np.take_along_axis(table, order, 1) for table in (features.candidates, chances))
    scale = np.maximum(found, 1) if popularity.sum() < 1.001 else 1
    return best, np.where(best >= 0, np.minimum(shares / scale, 1), np.nan)


def score_visitors(
    out: Path,
    partition: TaskResult[SessionsRecord],
    pages: TaskResult[None],
    predictor: TaskResult[Prediction],
    as_of: datetime | None,
) -> None:
    """Score every visitor in one partition."""
    scores = score_table(EventArrays.load(partition), Pages.load(pages), Predictor.load(predictor.path), as_of)
    visitors = read(partition / "visitors.parquet").select("visitor")
    write(out / "scores.parquet", visitors.hstack(scores))


def score_table(events: EventArrays, pages: Pages, predictor: Predictor, as_of: datetime | None) -> pl.DataFrame:
    """Return one row a visitor, scored as of `as_of`, or of their last event if that is later."""
    predictor = predictor.with_categories(pages.categories())
    matrix = pages.matrix(predictor.encoder.terms)
    times = np.maximum(events.time[events.visitor_starts[1:] - 1], microseconds(as_of) if as_of else 0)
    visitors = np.arange(len(times))

    def score(rows: slice) -> pl.DataFrame:
        some = events.of(visitors[rows])
        points = PredictionPoints(some.visitor_starts[:-1], some.visitor_starts[1:], times[rows])
        return predictor.table(predictor.score(some.history(matrix), points))

    with one_blas_thread():
        return pl.concat(in_parallel(score, spans(len(times), _VISITORS_AT_ONCE) or [slice(0)]))
