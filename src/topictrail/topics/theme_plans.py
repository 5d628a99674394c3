"""Decide what a run's themes start from: the last model, or a new one with how many themes."""

import copy
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.ita.model import IndependentTopicAnalysis
from topictrail.models.similarity import best_pairs
from topictrail.models.sparse import non_empty
from topictrail.readers.times import microseconds
from topictrail.settings import DocumentThemeSettings, ThemeSettings
from topictrail.topics.themes import Themes, ThemesRecord
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.policy import Cause, Reason
from topictrail.workspace.records import Record
from topictrail.workspace.summary import Choice

SAMPLE = 20_000
"""Documents enough to choose the number of themes, and to place each theme among its documents."""
_SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
_STABLE = 0.8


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
    if previous and had > count and reason and reason.cause != Cause.SETTINGS:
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
    halves = [
        new_model(sizes[-1], settings).set_params(**options).fit(sample[half]) for half in np.array_split(rows, 2)
    ]
    agreement = {}
    for size in reversed(sizes):
        *_, cosines = best_pairs(*(half.resize(size).components_ for half in halves))
        # The mean would hide one theme of noise among many good ones.
        agreement[size] = round(float(cosines.mean() if cosines.min() > 0.5 else max(cosines.min(), 0)), 2)
    stable = [size for size in sizes if agreement[size] >= _STABLE]
    chosen = max(stable) if stable else max(sizes, key=agreement.__getitem__)
    return Choice(chosen=chosen, agreement=dict(sorted(agreement.items())))
