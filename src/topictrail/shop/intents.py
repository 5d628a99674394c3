"""A shop's intents: topics that start from everyone's sessions, and are tracked through buyers' steps."""

import warnings
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack, vstack
from sklearn.exceptions import ConvergenceWarning

from topictrail.models.prediction.history import History, PredictionPoints, recent_sessions
from topictrail.models.sparse import move_columns, non_empty
from topictrail.models.threads import one_blas_thread
from topictrail.models.ttm.inference import MixTracker, infer_mixes
from topictrail.models.ttm.model import TopicTrackingModel
from topictrail.models.ttm.priors import MIX_FLOOR
from topictrail.models.ttm.selection import Trial, choose_count, starting_topics
from topictrail.readers.distinct import positions
from topictrail.readers.times import microseconds
from topictrail.settings import IntentSettings
from topictrail.shop.event_arrays import EventArrays, sample_sessions
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.shop.sequences import load_steps
from topictrail.shop.vocabulary import Standing, informative_activities
from topictrail.topics.matching import TopicsRecord, match_topics, realigned, write_history
from topictrail.topics.naming import leading_terms, name_topics
from topictrail.workspace.cache import TaskResult, report_progress
from topictrail.workspace.files import read
from topictrail.workspace.policy import Reason
from topictrail.workspace.records import Record
from topictrail.workspace.summary import Choice

DUMMY = "(dummy session)"
_SAMPLE = 150_000
_ACTIVITIES_IN_A_RICH_SESSION = 3
_RECENT_SESSIONS, _LEAST_RECENT = 3000, 200
_TERMS_SCHEMA = pl.Schema(
    {"intent": pl.Int32, "step": pl.Int32, "term": pl.String, "probability": pl.Float64, "lift": pl.Float64}
)


class IntentsRecord(TopicsRecord):
    similarity: float | None = None
    """Of the last sessions before the fit: see `recent_similarity`."""


class FitRecord(Record):
    similarity: float | None


@dataclass(frozen=True)
class Intents:
    model: TopicTrackingModel
    terms: pl.Series
    ids: np.ndarray

    @classmethod
    def load(cls, result: TaskResult[IntentsRecord] | None) -> Intents | None:
        if result is None or not result.record.ids:
            return None
        model, terms = TopicTrackingModel.load(result / "model.npz"), read(result / "terms.parquet")["term"]
        return cls(model, terms, np.array(result.record.ids, np.int32))

    @property
    def persistence(self) -> float:
        """How strongly a visitor's mix carries over to their next session."""
        return float(self.model.alpha_[-1, 1])

    @property
    def prior(self) -> np.ndarray:
        """What every session's mix starts from, beside what is carried over."""
        return self.model.shares_ * min(self.model.alpha_[-1, 0], max(MIX_FLOOR * self.persistence, 0.5))

    def mixes(self, history: History, points: PredictionPoints, gap: int) -> np.ndarray:
        """Return (points, intents) mixes, tracked across sessions, or zeros."""
        return self._tracker.last_mixes(
            recent_sessions(history, points, gap, len(self.terms), self.persistence), len(points.first)
        )

    @cached_property
    def _tracker(self) -> MixTracker:
        return MixTracker(self.model.pooled_components_, self.prior)


def likeliest_intents(mixes: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the id of the largest share of each mix. One of zeros, which has had no evidence, gives -1."""
    return np.where(mixes.any(axis=1), ids[mixes.argmax(axis=1)], -1).astype(np.int32)


def fit_intents(
    out: Path,
    shop: Shop,
    settings: IntentSettings,
    previous: TaskResult[IntentsRecord] | None,
    reason: Reason,
    next_id: int,
    memory_gb: float,
) -> IntentsRecord:
    """Fit the Topic Tracking Model, starting from the `previous` fit if there is one."""
    (sessions, steps, terms), earlier = training_counts(shop, settings.dummy_tokens), Intents.load(previous)
    most = min(sessions.shape[0], len(terms))
    if min(most, sum(len(non_empty(step)) for step in steps)) < 2:
        record = IntentsRecord(next_id=next_id)
        pl.DataFrame(schema=_TERMS_SCHEMA).write_parquet(out / "intent_terms.parquet")
        write_history(out, "intent", previous, record, shop.as_of)
        return record

    before = realigned(earlier.model.pooled_components_, earlier.terms, terms) if earlier else np.empty((0, len(terms)))
    # An intent whose pages have all gone, as when a site is relaunched, is nothing to start from.
    alive = before[before.sum(axis=1) > 0.05]
    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        start, choice = _start(sessions, alive, previous.record.choice if previous else None, settings, reason)
        state_mb = int(256 * memory_gb)
        model = TopicTrackingModel(len(start), settings.method, random_state=settings.seed, state_mb=state_mb)
        model.fit(steps, start=start, sessions=sessions, on_progress=report_progress.get())
    model.mixes_ = model.mixes_[:0]  # They describe individual buyers, and only `partial_fit` needs them.
    model.save(out / "model.npz")
    terms.to_frame("term").write_parquet(out / "terms.parquet")

    pooled = model.pooled_components_
    # By their sessions, not their activities: the vocabulary differs from one fit to the next.
    members = _members(shop, model, terms)
    known = (_members(shop, earlier.model, earlier.terms), earlier.ids.tolist()) if earlier else (members[:0], [])
    matching = match_topics(known[0], known[1], members, next_id)
    intents, lift = Intents(model, terms, np.array(matching.ids, np.int32)), pooled / (model.shares_ @ pooled)
    relevance = pooled * np.sqrt(lift)
    _terms_table(intents, leading_terms(relevance), lift).write_parquet(out / "intent_terms.parquet")
    names, similarity = name_topics(relevance, terms), recent_similarity(shop, intents, after=0)
    record = IntentsRecord(**matching._asdict(), names=names, choice=choice, similarity=similarity)
    write_history(out, "intent", previous, record, shop.as_of)
    return record


def training_counts(shop: Shop, dummy_tokens: int) -> tuple[csr_array, list[csr_array], pl.Series]:
    """Return the sessions that the intents start from, buyers' steps, and the activities that both count."""
    pages = Pages.load(shop.pages)
    sample = sample_sessions(shop.partitions, pages.activities, _SAMPLE)
    columns = informative_activities(sample, load_steps(shop.counts), pages.standing)
    terms = pages.terms.gather(columns)
    if dummy_tokens:  # The paper's way: its dummies get a topic of their own only if the start has them too.
        terms = pl.concat([terms, pl.Series([DUMMY])])
        steps = step_counts(shop, terms, dummy_tokens)
        sessions = vstack(steps, format="csr")
        return sessions[non_empty(sessions)], steps, terms
    sample = sample[:, columns]
    # A landing page and nothing more shows nothing about what goes together. In some shops that is all there is.
    sizes = np.diff(sample.indptr)
    least = min(_ACTIVITIES_IN_A_RICH_SESSION, np.percentile(sizes[sizes > 0], 75) if sample.nnz else 1)
    return sample[sizes >= least], step_counts(shop, terms, 0), terms


def step_counts(shop: Shop, terms: pl.Series, dummy_tokens: int) -> list[csr_array]:
    """Return buyers' steps with `terms` as their columns. With `dummy_tokens`, the last of those is the dummy."""
    width = len(terms) - bool(dummy_tokens)
    targets = positions(Pages.load(shop.pages).terms, terms[:width])
    steps = [move_columns(step, targets, width) for step in load_steps(shop.counts)]
    if not dummy_tokens:
        return steps
    tokens = read(shop.sequences / "grid.parquet")["session"].is_null().to_numpy() * np.float32(dummy_tokens)
    return [hstack([step, csr_array(tokens[at :: len(steps), None])], format="csr") for at, step in enumerate(steps)]


def measure_fit(out: Path, shop: Shop, fitted: TaskResult[IntentsRecord], after: datetime) -> FitRecord:
    """Measure how well the standing intents fit the sessions that have come since."""
    intents = Intents.load(fitted)
    return FitRecord(similarity=recent_similarity(shop, intents, microseconds(after)) if intents else None)


def recent_similarity(shop: Shop, intents: Intents, after: int) -> float | None:
    """Return the mean cosine of the latest sessions `after` a time with their nearest intent, or None if they are few.

    Unlike a perplexity, it counts activities that the intents have never seen against them.
    """

    def latest_first(events: EventArrays) -> np.ndarray:
        start = events.time[events.sessions[0]]
        return np.where(start > after, -start, np.inf)

    pages = Pages.load(shop.pages)
    columns = np.flatnonzero(pages.standing != Standing.FURNITURE)
    sessions = sample_sessions(shop.partitions, pages.activities, _RECENT_SESSIONS, latest_first)[:, columns]
    sessions = sessions[non_empty(sessions)]
    if sessions.shape[0] < _LEAST_RECENT:
        return None
    known = move_columns(sessions, positions(pages.terms.gather(columns), intents.terms), len(intents.terms))
    nearest = (known.sqrt() @ np.sqrt(intents.model.pooled_components_.T)).max(axis=1)
    return float(np.mean(nearest / np.sqrt(sessions.sum(axis=1))))


def _start(
    sessions: csr_array, earlier: np.ndarray, choice: Choice | None, settings: IntentSettings, reason: Reason
) -> tuple[np.ndarray, Choice | None]:
    """Return the topics that a fit starts from, and the evidence for their number if `auto` chose it."""
    if reason.cause == "upkeep" and len(earlier) >= (2 if settings.intents == "auto" else settings.intents):
        return earlier, choice
    if settings.intents != "auto":
        count, choice = settings.intents, None
    else:
        count, trials = choose_count(sessions, settings.seed)
        # Intents may be named and in use, so only the user's own refit lowers their number.
        if count >= len(earlier) or reason.cause in ("request", "settings"):
            choice = _describe_choice(count, trials)
        else:
            count = len(earlier)
    return starting_topics(sessions, min(count, *sessions.shape), earlier, settings.seed), choice


def _members(shop: Shop, model: TopicTrackingModel, terms: pl.Series) -> np.ndarray:
    """Return each intent's share of each of a sample of sessions, weighted by their size: (intents, sessions)."""
    counts = sample_sessions(shop.partitions, Pages.load(shop.pages).matrix(terms), _SAMPLE // 5)
    priors = np.tile(model.shares_ / 10, (counts.shape[0], 1))
    return infer_mixes(counts, model.pooled_components_.T, priors, None).T * np.sqrt(counts.sum(axis=1))


def _describe_choice(count: int, trials: list[Trial]) -> Choice:
    return Choice(
        chosen=count,
        perplexity={trial.topics: round(np.exp(-trial.log_likelihood), 1) for trial in trials},
        agreement={trial.topics: round(trial.agreement, 2) for trial in trials},
        overlap={trial.topics: round(trial.overlap, 2) for trial in trials},
    )


def _terms_table(intents: Intents, leading: np.ndarray, lift: np.ndarray) -> pl.DataFrame:
    """List the same `leading` activities at every step, so that each can be followed as the purchase nears."""
    ids, terms = intents.ids.repeat(leading.shape[1]), intents.terms.gather(leading.ravel())
    table = pl.DataFrame({"intent": ids, "term": terms, "lift": np.take_along_axis(lift, leading, 1).ravel()})
    table = pl.concat(
        table.with_columns(step=number, probability=np.take_along_axis(components, leading, 1).ravel())
        for number, components in enumerate(intents.model.components_, 1)
    )
    table = table.select(_TERMS_SCHEMA.names()).cast(_TERMS_SCHEMA)
    return table.sort("intent", "step", "probability", descending=[False, False, True], maintain_order=True)


def label_sequences(out: Path, shop: Shop, fitted: TaskResult[IntentsRecord], dummy_tokens: int) -> None:
    """Track every sequence under the intents. A sequence's labels depend on its own sessions and the model alone."""
    grid, intents = read(shop.sequences / "grid.parquet"), Intents.load(fitted)
    grid = grid if intents else grid.clear()
    intent, probability, informed = np.empty(len(grid), np.int32), np.empty(len(grid)), np.empty(len(grid), bool)
    weights = np.zeros(len(fitted.record.ids))
    if intents and len(grid):
        steps = step_counts(shop, intents.terms, dummy_tokens)
        for number, (counts, mixes) in enumerate(zip(steps, intents.model.track(steps), strict=True)):
            rows = slice(number, None, len(steps))
            intent[rows], probability[rows] = intents.ids[mixes.argmax(axis=1)], mixes.max(axis=1)
            informed[rows] = np.diff(counts.indptr) > 0
            weights += mixes[informed[rows]].sum(axis=0, dtype=np.float64)
    labelled = grid.select("sequence", "visitor", "session", "step")
    labelled = labelled.with_columns(intent=intent, probability=probability, informed=informed)
    labelled.drop_nulls("session").write_parquet(out / "session_intents.parquet", compression="lz4")
    shares = {"intent": fitted.record.ids, "name": fitted.record.names, "share": weights / max(weights.sum(), 1e-9)}
    pl.DataFrame(shares, schema_overrides={"intent": pl.Int32, "name": pl.String}).write_parquet(out / "shares.parquet")
