"""Bring themes up to date: plan an update or a refit, then find births, retirements and prototypes."""

import copy
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.ita.model import IndependentTopicAnalysis
from topictrail.models.similarity import best_pairs
from topictrail.models.sparse import non_empty
from topictrail.models.threads import one_blas_thread
from topictrail.readers.times import microseconds
from topictrail.settings import DocumentThemeSettings, ThemeSettings
from topictrail.topics.matching import continued, match_topics
from topictrail.topics.naming import name_topics
from topictrail.topics.themes import Themes, ThemesRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.policy import Reason
from topictrail.workspace.records import Record
from topictrail.workspace.summary import Choice

SAMPLE = 20_000
"""Documents enough to choose the number of themes, and to place each theme among its documents."""
_SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
_STABLE = 0.8
_MOST_BIRTHS = 6
_NOVEL = 0.3
"""The share of a new theme's terms' use that must have come since the themes last changed."""
_STRONG = 0.4
"""A new theme's least strength, as a share of the weakest old one's."""
_STRONG_SECOND = 0.9
"""The least strength of a second new theme in one update. A weaker one is usually part of the first."""
FADED = 0.1
"""A theme retires at this share of its peak weight of documents. Only a half-life can take it down."""


class ThemePlan(Record):
    afresh: bool
    """Whether every document is fitted, rather than the new ones added."""
    count: int
    choice: Choice | None
    as_of: datetime | None


def plan_fit(
    previous: TaskResult[ThemesRecord] | None,
    reason: Reason | None,
    sample: csr_array,
    settings: ThemeSettings,
    as_of: datetime | None,
) -> ThemePlan:
    """Plan an update, or a refit if there is a `reason`. Only a change of settings lowers the number of themes."""
    most, had = min(sample.shape[1], len(non_empty(sample))), len(previous.record.ids) if previous else 0
    if previous and had and most and reason is None:
        return ThemePlan(afresh=False, count=had, choice=previous.record.choice, as_of=as_of)
    choice = _choose_count(sample, settings) if settings.themes == "auto" else None
    count = choice.chosen if choice else int(settings.themes)
    if previous and had > count and reason and reason.cause != "settings":
        count, choice = had, previous.record.choice
    return ThemePlan(afresh=True, count=min(count, most), choice=choice, as_of=as_of)


def starting_model(
    previous: TaskResult[ThemesRecord] | None, plan: ThemePlan, terms: pl.Series, settings: ThemeSettings
) -> tuple[IndependentTopicAnalysis, Themes | None]:
    """Return the model that takes in this run's documents, and the earlier themes, faded and under `terms`."""
    if earlier := Themes.load(previous):
        earlier = earlier.with_terms(terms)
        if previous and previous.record.as_of and plan.as_of:
            earlier.model.fade(fading(microseconds(plan.as_of) - microseconds(previous.record.as_of), settings))
    return new_model(plan.count, settings) if plan.afresh or not earlier else copy.copy(earlier.model), earlier


def new_model(count: int, settings: ThemeSettings) -> IndependentTopicAnalysis:
    update = settings.update if isinstance(settings, DocumentThemeSettings) else "sketch"
    weighting = "paper" if settings.weighting == "paper" else "damped"
    return IndependentTopicAnalysis(count, update, settings.seed, settings.rotation, weighting)


def fading(ages: np.ndarray | float, settings: ThemeSettings) -> Any:
    """Return the weight of what is `ages` microseconds old."""
    return 0.5 ** (np.maximum(ages, 0) / 86_400e6 / (settings.half_life_days or np.inf))


def _choose_count(sample: csr_array, settings: ThemeSettings) -> Choice:
    """Choose the most themes that two halves of the documents agree on."""
    rows = np.random.default_rng(settings.seed).permutation(non_empty(sample))
    sizes = [size for size in _SIZES if 10 * size <= len(rows) and size < sample.shape[1]]
    if not sizes:
        return Choice(chosen=max(1, min(2, len(rows), sample.shape[1])), agreement={})
    options = {"rank": sizes[-1] + 20, "update": "sketch"}
    halves = [new_model(sizes[-1], settings).set_params(**options).fit(sample[at]) for at in np.array_split(rows, 2)]
    agreement = {}
    for size in reversed(sizes):
        *_, cosines = best_pairs(*(half.resize(size).components_ for half in halves))
        # The mean would hide one theme of noise among many good ones.
        agreement[size] = round(float(cosines.mean() if cosines.min() > 0.5 else max(cosines.min(), 0)), 2)
    stable = [size for size in sizes if agreement[size] >= _STABLE]
    chosen = max(stable) if stable else max(sizes, key=agreement.__getitem__)
    return Choice(chosen=chosen, agreement=dict(sorted(agreement.items())))


@one_blas_thread()
def extract_themes(
    model: IndependentTopicAnalysis,
    earlier: Themes | None,
    plan: ThemePlan,
    terms: pl.Series,
    sample: csr_array,
    next_id: int,
) -> tuple[Themes, ThemesRecord]:
    """Make themes of a `model` that has been fitted or updated as planned, keeping the ids of the `earlier` ones."""
    updated = None if plan.afresh else earlier
    if updated:
        model = _with_births_and_retirements(model, updated)
    # Documents may span fewer directions than were asked for.
    if 0 < (real := np.count_nonzero(model.spectrum())) < model.n_topics:
        model.resize(int(real))
    before, earlier_ids = (earlier.model.components_, earlier.ids.tolist()) if earlier else (model.components_[:0], [])
    matching = match_topics(before, earlier_ids, model.components_, next_id)
    peaks = dict(zip(earlier_ids, updated.peaks, strict=True)) if updated else {}
    themes = Themes(
        model,
        terms,
        np.array(matching.ids, np.int32),
        _prototypes(model, sample),
        updated.baseline if updated and matching.next_id == next_id else model.frequencies_ / model.n_documents_,
        np.maximum(model.strengths_ * model.n_documents_, [peaks.get(theme, 0) for theme in matching.ids]),
    )
    names = name_topics(model.components_, terms)
    return themes, ThemesRecord(**matching._asdict(), names=names, choice=plan.choice, as_of=plan.as_of)


def _with_births_and_retirements(model: IndependentTopicAnalysis, earlier: Themes) -> IndependentTopicAnalysis:
    """Return the updated model, showing the old themes that have not faded, and any new subjects."""
    strengths, spectrum = model.strengths_along(earlier.model.components_), model.spectrum()
    alive = strengths * model.n_documents_ >= FADED * earlier.peaks
    old = earlier.model.components_[alive]
    if not alive.any():
        return model
    if not alive.all():
        model.resize(len(old))
    least = _STRONG * strengths[alive].min()
    rates = model.frequencies_ / model.n_documents_
    newness = 1 - np.minimum(earlier.baseline / np.maximum(rates, 1e-12), 1)

    def themes_to_show(candidate: IndependentTopicAnalysis) -> tuple[int, np.ndarray]:
        """Return how many old themes a model continues, and the rows of those and of its new subjects."""
        kept = list(continued(old, candidate.components_))
        is_new = (candidate.strengths_ >= least) & (candidate.components_**2 @ newness >= _NOVEL)
        return len(kept), np.union1d(kept, np.flatnonzero(is_new)).astype(int)

    # An old theme may have been edged out by a near tie, and a new subject may rank behind a direction of noise.
    best, (kept, rows) = model, themes_to_show(model)
    for count in range(len(old) + 1, min(len(old) + _MOST_BIRTHS, int(np.sum(spectrum >= least))) + 1):
        if len(rows) > kept == len(old) and spectrum[count - 1] < _STRONG_SECOND * strengths[alive].min():
            break
        wider = copy.copy(model).resize(count)
        wider_kept, wider_rows = themes_to_show(wider)
        if (wider_kept, len(wider_rows)) > (kept, len(rows)):
            best, kept, rows = wider, wider_kept, wider_rows
        elif wider.n_topics > best.n_topics + 1:
            break
    return best.select_topics(rows) if kept == len(old) else best


def _prototypes(model: IndependentTopicAnalysis, sample: csr_array) -> np.ndarray:
    """Run three rounds of spherical k-means from the themes, whose few leading terms miss most of their documents."""
    documents, scores = model.weigh(sample), model.project(sample)
    for _ in range(3):
        members = np.eye(model.n_topics, dtype=np.float32)[scores.argmax(axis=1)]
        # The theme itself counts as one document, so that none is left empty.
        sums = documents.T @ members + np.maximum(model.components_, 0).T
        prototypes = sums / np.maximum(np.linalg.norm(sums, axis=0), 1e-30)
        scores = documents @ prototypes
    return prototypes
