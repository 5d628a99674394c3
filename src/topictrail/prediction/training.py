"""Learn a predictor from everything that was known at one time."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from topictrail import lineage
from topictrail.models.compiling import in_parallel, one_blas_thread, spans
from topictrail.models.lanes import padded, padded_rows
from topictrail.models.priors import MIX_FLOOR
from topictrail.models.recall import History
from topictrail.models.scorer import Scorer
from topictrail.prediction import contenders
from topictrail.prediction.associations import FOLDS, Observed, fit_associations
from topictrail.prediction.calibration import calibrate, calibration_rows
from topictrail.prediction.contenders import Lesson
from topictrail.prediction.examples import (
    DAY,
    Examples,
    Sample,
    category_examples,
    draw_sample,
    purchase_examples,
)
from topictrail.prediction.predictor import (
    CATEGORY_FEATURES,
    PURCHASE_FEATURES,
    Associations,
    Evidence,
    Lens,
    Predictor,
    gather_evidence,
)
from topictrail.readers.activities import category_activity
from topictrail.readers.distinct import map_distinct, positions
from topictrail.settings import PredictionSettings
from topictrail.shop.intents import Intents
from topictrail.shop.pages import page_matrix, read_pages, read_terms
from topictrail.shop.visits import microseconds
from topictrail.themes import Themes, commonest
from topictrail.workspace.atomic import read_json
from topictrail.workspace.batches import read

MOST_CATEGORIES = 10_000
_MOST_OTHER_ACTIVITIES = 20_000


class Shop(NamedTuple):
    """The folders that predictors learn from."""

    partitions: list[Path]
    pages: Path
    orders: Path
    gap: int


class Study(NamedTuple):
    associations: Associations
    purchase: Lesson
    category: Lesson
    taught: Examples
    """The moment behind each row of `purchase`."""


@dataclass
class Course:
    """What a predictor may learn from: only outcomes that were known by `until`."""

    shop: Shop
    settings: PredictionSettings
    until: int
    intents: Intents | None
    loadings: tuple[np.ndarray, pl.Series] | None
    """Themes as (themes, terms) weights, and their terms."""

    def __post_init__(self) -> None:
        orders = read(self.shop.orders / "orders.parquet")
        self.sample: Sample = draw_sample(
            self.shop.partitions, orders, self.settings.training_sample // 2, self.settings.seed
        )
        self.purchases = purchase_examples(self.sample, round(self.settings.horizon_days * DAY), self.settings.seed)
        self.choices = category_examples(self.sample, self.purchases)
        self.categories = self._categories(orders)
        self.terms, self.lens = self._lens()
        self.history: History = self.sample.visits.history(page_matrix(self.shop.pages, self.terms))
        self.category_of_order = positions(self.sample.orders["category"], self.categories)

    def study(self, as_lda: bool = False) -> Study:
        """The associations, and the rows from which purchase and category scorers learn."""
        purchases = self.purchases.where(self.purchases.known_at <= self.until)
        choices = self.choices.where(
            (self.choices.known_at <= self.until) & (self.category_of_order[self.choices.order] >= 0)
        )
        buying = Observed(purchases, self.mixes(purchases, as_lda), (purchases.order >= 0).astype(np.int8))
        choosing = Observed(choices, self.mixes(choices, as_lda), self.category_of_order[choices.order])
        loadings = lineage.realigned(*self.loadings, self.terms).T if self.loadings else np.zeros((len(self.terms), 1))
        *held_out, whole = fit_associations(self.lens, self.history, buying, choosing, loadings, len(self.categories))

        def by_fold(observed: Observed) -> list[tuple[np.ndarray, Evidence]]:
            def one(fold: int) -> tuple[np.ndarray, Evidence]:
                rows = np.flatnonzero(observed.folds == fold)
                return rows, gather_evidence(
                    self.lens,
                    held_out[fold],
                    self.history,
                    observed.examples.where(rows).moments,
                    observed.mixes[rows],
                )

            return in_parallel(one, range(FOLDS))

        rows, evidence = zip(*by_fold(buying), strict=True)
        order = np.concatenate(rows)
        features = np.concatenate([part.purchase for part in evidence])
        purchase = Lesson(
            PURCHASE_FEATURES, features, buying.outcome[order], purchases.weight[order], self.settings.seed
        )

        rows, evidence = zip(*by_fold(choosing), strict=True)
        owners = np.concatenate([own.repeat(np.diff(part.starts)) for own, part in zip(rows, evidence, strict=True)])
        right = np.concatenate([part.candidates for part in evidence]) == choosing.outcome[owners]
        features = np.concatenate([part.category for part in evidence])
        category = Lesson(
            CATEGORY_FEATURES, features, right.astype(np.int8), choices.weight[owners], self.settings.seed
        )
        return Study(whole, purchase, category, purchases.where(order))

    def mixes(self, examples: Examples, as_lda: bool = False) -> np.ndarray:
        parts = in_parallel(
            lambda rows: self.lens.mixes(self.history, examples.where(rows).moments, as_lda),
            spans(len(examples.first), 4096) or [slice(0)],
        )
        return np.concatenate(parts)

    def purchase_scorer(self, method: str, study: Study) -> Scorer:
        scorer, times = contenders.PURCHASE[method](study.purchase), self.sample.visits.time
        rows = calibration_rows(study.taught, times[times <= self.until])
        return scorer if study.purchase.too_small else calibrate(scorer, study.purchase, rows)

    def _categories(self, orders: pl.DataFrame) -> pl.Series:
        """Those bought so far, commonest first, then those that pages show."""
        bought = orders.filter(pl.col("time").to_physical() <= self.until)["category"].drop_nulls().value_counts()
        shown = (
            read_pages(self.shop.pages, "category", "hits")
            .drop_nulls()
            .group_by("category")
            .agg(count=pl.col("hits").sum())
        )
        ranked = [table.sort("count", "category", descending=[True, False])["category"] for table in (bought, shown)]
        return pl.concat(ranked).unique(maintain_order=True).head(MOST_CATEGORIES)

    def _lens(self) -> tuple[pl.Series, Lens]:
        visits, pages = self.sample.visits, page_matrix(self.shop.pages)
        hits = np.bincount(visits.page[visits.evidence & (visits.time <= self.until)], minlength=pages.shape[0]) @ pages
        others = read_terms(self.shop.pages)["term"].gather(commonest(hits * (hits > 2), _MOST_OTHER_ACTIVITIES))
        shown_as = map_distinct(self.categories, category_activity, pl.String)
        intents = self.intents or Intents(others.clear(), np.array([-1]), np.zeros((1, 0)), np.ones(1), np.ones(2))
        terms = pl.concat([intents.terms, shown_as, others]).unique(maintain_order=True)
        firsts = shown_as.arg_unique()
        category_of = np.append(firsts.to_numpy(), -1)[positions(terms, shown_as.gather(firsts))].astype(np.int32)
        viewed = np.append(hits, 0)[positions(shown_as, read_terms(self.shop.pages)["term"])]
        exposure = (viewed / max(viewed.sum(), 1)).astype(np.float32)
        first, later = intents.alpha
        prior = padded_rows(intents.shares[None] * min(first, max(MIX_FLOOR * later, 0.5)))
        ids = np.pad(intents.ids, (0, padded(len(intents.ids)) - len(intents.ids)), constant_values=-1)
        return terms, Lens(
            self.shop.gap, category_of, exposure, padded_rows(intents.components.T), prior, float(later), ids
        )


def theme_loadings(model: Any, terms: pl.Series) -> tuple[np.ndarray, pl.Series]:
    return model.components_ * model.sketch.idf, terms


def train_predictor(
    out: Path,
    shop: Shop,
    intents: Path,
    themes: Path,
    backtest: Path,
    settings: PredictionSettings,
    now: datetime,
) -> dict[str, Any]:
    """Train the backtest's winners on everything known now."""
    found, results = Themes.load(themes), read_json(backtest / "facts.json")
    course = Course(
        shop,
        settings,
        microseconds(now),
        Intents.load(intents),
        theme_loadings(found.model, found.terms) if found else None,
    )
    served = {outcome: results[outcome]["winner"] for outcome in ("purchase", "category")}
    with one_blas_thread():
        associations, purchase, category, _ = study = course.study()
        if as_lda := served["category"] == contenders.LDA:
            by_lda, _, category, _ = course.study(as_lda=True)
            associations = associations._replace(affinity=by_lda.affinity)
        if category.too_small:
            served["category"] = "last viewed"
        fits = [
            lambda: course.purchase_scorer(served["purchase"], study),
            lambda: contenders.CATEGORY[served["category"]](category),
        ]
        buying, choosing = in_parallel(lambda fit: fit(), fits)
        explanation = contenders.explanation(purchase)
    if purchase.too_small:
        # No window has closed on enough purchases. The open ones give a floor, which is all there is to give.
        served["purchase"], seen = "the rate so far", course.purchases
        buying = contenders.base_rate(purchase._replace(outcome=seen.order >= 0, weight=seen.weight))
    Predictor(course.terms, course.categories, course.lens, associations, buying, choosing, explanation, as_lda).save(
        out
    )
    return {
        "served": served,
        "sample": {"visitors": len(course.sample.weights), "moments": len(purchase.rows)},
    }
