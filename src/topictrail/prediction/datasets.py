"""The rows of features that classifiers are trained on. They hold only outcomes that were already known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.events.activities import category_activity
from topictrail.models.prediction.history import History
from topictrail.models.sparse import commonest
from topictrail.models.threads import in_parallel, spans
from topictrail.models.ttm.priors import MIX_FLOOR
from topictrail.prediction.encodings import FOLDS, Labelled, fit_encodings
from topictrail.prediction.examples import Examples, Sample, category_examples, draw_sample, purchase_examples
from topictrail.prediction.features import (
    CATEGORY_FEATURES,
    PURCHASE_FEATURES,
    FeatureEncoder,
    Features,
    TargetEncodings,
)
from topictrail.readers.distinct import map_distinct, positions
from topictrail.readers.times import microseconds
from topictrail.settings import PredictionSettings
from topictrail.shop.intents import Intents, IntentsRecord
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.topics.matching import realigned
from topictrail.topics.themes import Themes, ThemesRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read

MOST_CATEGORIES = 10_000
_MOST_OTHER_ACTIVITIES = 20_000
_LEAST_OF_EACH = 10


@dataclass(frozen=True)
class FittedShop:
    """A shop's data up to some time, with the topics that were fitted to it."""

    shop: Shop
    intents: TaskResult[IntentsRecord]
    themes: TaskResult[ThemesRecord]


class Dataset(NamedTuple):
    names: Sequence[str]
    rows: np.ndarray  # (examples, names)
    outcome: np.ndarray  # 0 or 1
    weight: np.ndarray
    seed: int

    def columns(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self.names.index(name) for name in names])

    @property
    def relative_weight(self) -> np.ndarray:
        """The weights with a positive example at about one, so that penalties mean the same whatever was sampled."""
        return self.weight / self.weight[self.outcome > 0].mean()

    @property
    def too_small(self) -> bool:
        return not _LEAST_OF_EACH <= np.count_nonzero(self.outcome) <= len(self.outcome) - _LEAST_OF_EACH


class TrainingSets(NamedTuple):
    encodings: TargetEncodings
    purchase: Dataset
    category: Dataset
    purchase_examples: Examples  # one for each row of `purchase`


class TrainingData:
    """A sample of a shop's visitors, with the encoder that is fitted to them."""

    def __init__(self, fitted: FittedShop, settings: PredictionSettings) -> None:
        self.fitted, self.seed = fitted, settings.seed
        self.sample, pages = draw_sample(fitted.shop, settings), Pages.load(fitted.shop.pages)
        self.categories = _categories(fitted.shop, pages)
        self.terms, self.encoder = _fit_encoder(fitted, self.sample, pages, self.categories)
        self.history = self.sample.events.history(pages.matrix(self.terms))
        self.purchases = purchase_examples(self.sample, settings)

    def training_sets(self, as_lda: bool = False) -> TrainingSets:
        until, category_of = (
            microseconds(self.fitted.shop.as_of),
            positions(self.sample.orders["category"], self.categories),
        )
        purchases, choices = (
            self.purchases.where(self.purchases.known_at <= until),
            category_examples(self.sample, self.purchases),
        )
        choices = choices.where((choices.known_at <= until) & (category_of[choices.order] >= 0))
        buying = Labelled(
            purchases, self.mixes(self.history, purchases, as_lda), (purchases.order >= 0).astype(np.int8)
        )
        choosing = Labelled(choices, self.mixes(self.history, choices, as_lda), category_of[choices.order])
        *held_out, whole = fit_encodings(self.encoder, self.history, buying, choosing, self._theme_loadings())

        order, features = self._out_of_fold(buying, held_out)
        purchase = Dataset(
            PURCHASE_FEATURES, features.purchase, buying.outcome[order], purchases.weight[order], self.seed
        )
        by_choice, features = self._out_of_fold(choosing, held_out)
        real = features.candidates >= 0
        example = by_choice[np.nonzero(real)[0]]
        right = (features.candidates[real] == choosing.outcome[example]).astype(np.int8)
        category = Dataset(CATEGORY_FEATURES, features.category, right, choices.weight[example], self.seed)
        return TrainingSets(whole, purchase, category, purchases.where(order))

    def mixes(self, history: History, examples: Examples, as_lda: bool) -> np.ndarray:
        parts = spans(len(examples.first), 4096) or [slice(0)]
        return np.concatenate(
            in_parallel(lambda rows: self.encoder.mixes(history, examples.where(rows).points, as_lda), parts)
        )

    def _out_of_fold(self, labelled: Labelled, held_out: list[TargetEncodings]) -> tuple[np.ndarray, Features]:
        """Encode each fold with the encodings that were fitted without it. Returns the examples' new order too."""
        folds = [np.flatnonzero(labelled.folds == fold) for fold in range(FOLDS)]

        def encode(fold: int) -> Features:
            points = labelled.examples.where(folds[fold]).points
            return self.encoder.encode(self.history, points, labelled.mixes[folds[fold]], held_out[fold])

        return np.concatenate(folds), Features(
            *map(np.concatenate, zip(*in_parallel(encode, range(FOLDS)), strict=True))
        )

    def _theme_loadings(self) -> np.ndarray:
        if themes := Themes.load(self.fitted.themes):
            return realigned(themes.model.components_ * themes.model.sketch.idf, themes.terms, self.terms).T
        return np.zeros((len(self.terms), 1))


def _categories(shop: Shop, pages: Pages) -> pl.Series:
    """Return the categories that have been bought, commonest first, then those that pages show."""
    bought = read(shop.orders / "orders.parquet")["category"].drop_nulls().value_counts()
    viewed = pages.table.filter(pl.col("purchase").is_null()).drop_nulls("category")
    shown = viewed.group_by("category").agg(count=pl.col("hits").sum()).collect()
    ranked = [table.sort("count", "category", descending=[True, False])["category"] for table in (bought, shown)]
    return pl.concat(ranked).unique(maintain_order=True).head(MOST_CATEGORIES)


def _fit_encoder(
    fitted: FittedShop, sample: Sample, pages: Pages, categories: pl.Series
) -> tuple[pl.Series, FeatureEncoder]:
    """Return the activities that a predictor knows, and its encoder."""
    matrix = pages.matrix()
    hits = np.bincount(sample.events.page[sample.events.is_browsing], minlength=matrix.shape[0]) @ matrix
    others = pages.terms.gather(commonest(hits * (hits > 2), _MOST_OTHER_ACTIVITIES))
    shown_as = map_distinct(categories, category_activity, pl.String)
    intents = Intents.load(fitted.intents)
    terms = pl.concat([intents.terms if intents else others.clear(), shown_as, others]).unique(maintain_order=True)
    firsts = shown_as.arg_unique()
    category_of = np.append(firsts.to_numpy(), -1)[positions(terms, shown_as.gather(firsts))].astype(np.int32)
    viewed = np.append(hits, 0)[positions(shown_as, pages.terms)]
    known = fitted.shop.gap, category_of, (viewed / max(viewed.sum(), 1)).astype(np.float32)
    if intents is None:
        return terms, FeatureEncoder(*known, np.zeros((1, 0)), np.ones(1), 1.0, np.array([-1]))
    # A live visitor's step is unknown, so the encoder takes the intents of all steps pooled.
    model, (first, later) = intents.model, intents.model.alpha_[-1]
    prior = model.shares_ * min(first, max(MIX_FLOOR * later, 0.5))
    return terms, FeatureEncoder(*known, model.pooled_components_, prior, float(later), intents.ids)
