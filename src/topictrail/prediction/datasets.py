"""The rows of features that classifiers are trained on. They hold only outcomes that were already known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.events.activities import category_activity
from topictrail.models.sparse import commonest
from topictrail.models.threads import in_parallel
from topictrail.prediction.encodings import FOLDS, Labelled, fit_encodings
from topictrail.prediction.examples import Examples, Sample, category_examples, draw_sample, holds, purchase_examples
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
        self.encoder = _fit_encoder(fitted, self.sample, pages)
        self.history = self.sample.events.history(pages.matrix(self.encoder.terms))
        self.purchases = purchase_examples(self.sample, settings)

    def training_sets(self, as_lda: bool = False) -> TrainingSets:
        until = microseconds(self.fitted.shop.as_of)
        baskets = self.sample.baskets(self.encoder.categories)
        purchases = self.purchases.where(self.purchases.known_at <= until)
        choices = category_examples(self.sample, self.purchases)
        choices = choices.where((choices.known_at <= until) & (np.diff(baskets.indptr)[choices.order] > 0))
        bought = (purchases.order >= 0).astype(np.int8)
        buying, choosing = (
            Labelled(examples, self.encoder.mixes(self.history, examples.points, as_lda), outcome)
            for examples, outcome in ((purchases, bought), (choices, baskets[choices.order]))
        )
        *held_out, whole = fit_encodings(self.encoder, self.history, buying, choosing, self._theme_loadings())

        order, features = self._out_of_fold(buying, held_out)
        purchase = Dataset(PURCHASE_FEATURES, features.purchase, bought[order], purchases.weight[order], self.seed)
        by_choice, features = self._out_of_fold(choosing, held_out)
        real = features.candidates >= 0
        example = by_choice[np.nonzero(real)[0]]
        right = holds(choosing.outcome, example, features.candidates[real]).astype(np.int8)
        category = Dataset(CATEGORY_FEATURES, features.category, right, choices.weight[example], self.seed)
        return TrainingSets(whole, purchase, category, purchases.where(order))

    def _out_of_fold(self, labelled: Labelled, held_out: list[TargetEncodings]) -> tuple[np.ndarray, Features]:
        """Encode each fold with the encodings that were fitted without it. Returns the examples' new order too."""
        folds = [np.flatnonzero(labelled.folds == fold) for fold in range(FOLDS)]

        def encode(fold: int) -> Features:
            points = labelled.examples.where(folds[fold]).points
            return self.encoder.encode(self.history, points, labelled.mixes[folds[fold]], held_out[fold])

        parts = zip(*in_parallel(encode, range(FOLDS)), strict=True)
        return np.concatenate(folds), Features(*map(np.concatenate, parts))

    def _theme_loadings(self) -> np.ndarray:
        if themes := Themes.load(self.fitted.themes):
            return realigned(themes.model.components_ * themes.model.sketch.idf, themes.terms, self.encoder.terms).T
        return np.zeros((len(self.encoder.terms), 1))


def _categories(shop: Shop, pages: Pages) -> pl.Series:
    """Return the categories that have been bought, commonest first, then those that pages show."""
    bought = read(shop.orders / "order_lines.parquet")["category"].drop_nulls().value_counts()
    viewed = pages.columns("category").with_columns(count=shop.page_views()).filter(pl.col("count") > 0)
    shown = viewed.drop_nulls().group_by("category").sum()
    ranked = [table.sort("count", "category", descending=[True, False])["category"] for table in (bought, shown)]
    return pl.concat(ranked).unique(maintain_order=True).head(MOST_CATEGORIES)


def _fit_encoder(fitted: FittedShop, sample: Sample, pages: Pages) -> FeatureEncoder:
    categories, browsed = _categories(fitted.shop, pages), sample.events.page[sample.events.is_browsing]
    hits = np.bincount(pages.activities.rows(browsed)[1], minlength=len(pages.terms))
    terms = pages.terms.gather(commonest(hits * (hits > 2), _MOST_OTHER_ACTIVITIES))
    components, prior, persistence, ids = np.zeros((1, 0)), np.ones(1), 1.0, np.array([-1])
    if intents := Intents.load(fitted.intents):
        # A live visitor's step is unknown, so the encoder takes the intents of all steps pooled.
        components, ids, prior, persistence = (
            intents.model.pooled_components_,
            intents.ids,
            intents.prior,
            intents.persistence,
        )
        terms = pl.concat([intents.terms, terms]).unique(maintain_order=True)
    no_categories = categories.clear(), fitted.shop.gap, np.full(len(terms), -1, np.int32), np.zeros(0)
    encoder = FeatureEncoder(terms, *no_categories, components, prior, persistence, ids).with_categories(categories)
    viewed = np.append(hits, 0)[positions(map_distinct(categories, category_activity, pl.String), pages.terms)]
    return replace(encoder, exposure=(viewed / max(viewed.sum(), 1)).astype(np.float32))
