"""Turn a model that has taken in more documents into the next themes: births, retirements and prototypes."""

import copy

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.models.ita.model import IndependentTopicAnalysis
from topictrail.models.threads import one_blas_thread
from topictrail.topics.matching import continued, match_topics
from topictrail.topics.naming import name_topics
from topictrail.topics.theme_plans import ThemePlan
from topictrail.topics.themes import Themes, ThemesRecord

_MOST_BIRTHS = 6
_NOVEL = 0.3
"""The share of a new theme's terms' use that must have come since the themes last changed."""
_STRONG = 0.4
"""A new theme's least strength, as a share of the weakest old one's."""
_SECOND_SUBJECT = 0.9
"""The same for a second birth at once, which is otherwise only a part of the first."""
_FADED = 0.1
"""A theme retires at this share of its peak weight of documents. Only a half-life can take it down."""


@one_blas_thread()
def advance(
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
    alive = strengths * model.n_documents_ >= _FADED * earlier.peaks
    old = earlier.model.components_[alive]
    if not alive.any():
        return model
    if not alive.all():
        model.resize(len(old))
    least = _STRONG * strengths[alive].min()
    rates = model.frequencies_ / model.n_documents_
    newness = 1 - np.minimum(earlier.baseline / np.maximum(rates, 1e-12), 1)

    def worth_showing(candidate: IndependentTopicAnalysis) -> tuple[int, np.ndarray]:
        """Return how many old themes it continues; and their rows, with those that are strong and of new terms."""
        kept = list(continued(old, candidate.components_))
        is_new = (candidate.strengths_ >= least) & (candidate.components_**2 @ newness >= _NOVEL)
        return len(kept), np.union1d(kept, np.flatnonzero(is_new)).astype(int)

    # An old theme may have been edged out by a near tie, and a new subject may rank behind a direction of noise.
    best, (kept, rows) = model, worth_showing(model)
    for count in range(len(old) + 1, min(len(old) + _MOST_BIRTHS, int(np.sum(spectrum >= least))) + 1):
        if len(rows) > kept == len(old) and spectrum[count - 1] < _SECOND_SUBJECT * strengths[alive].min():
            break
        wider = copy.copy(model).resize(count)
        wider_kept, wider_rows = worth_showing(wider)
        if (wider_kept, len(wider_rows)) > (kept, len(rows)):
            best, kept, rows = wider, wider_kept, wider_rows
        elif wider.n_topics > best.n_topics + 1:
            break
    return best.select_topics(rows) if kept == len(old) else best


def _prototypes(model: IndependentTopicAnalysis, sample: csr_array) -> np.ndarray:
    """Run three rounds of spherical k-means from the themes, whose few leading terms miss most of their documents."""
    documents, scores = model.weigh(sample), model.transform(sample)
    for _ in range(3):
        members = np.eye(model.n_topics, dtype=np.float32)[scores.argmax(axis=1)]
        # The theme itself counts as one document, so that none is left empty.
        sums = documents.T @ members + np.maximum(model.components_, 0).T
        prototypes = sums / np.maximum(np.linalg.norm(sums, axis=0), 1e-30)
        scores = documents @ prototypes
    return prototypes
