"""Fit the Topic Tracking Model to buyers' sequences, starting from the last fit."""

import math
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from topictrail import lineage
from topictrail.errors import InputError
from topictrail.models.compiling import in_parallel
from topictrail.models.tallies import with_columns
from topictrail.models.topic_count import choose_topic_count
from topictrail.models.topic_tracking import TopicTracker
from topictrail.settings import IntentSettings, SequenceSettings
from topictrail.shop.intent_tables import write_no_tables, write_tables
from topictrail.shop.pages import read_terms
from topictrail.shop.sequences import load_steps
from topictrail.shop.vocabulary import telling_activities
from topictrail.workspace.atomic import read_json
from topictrail.workspace.batches import load_arrays, read, save_arrays

DUMMY = "(dummy session)"
_NIGHTLY_PAIRS = 1_000_000


class Intents(NamedTuple):
    """What scoring and the next fit need of a fit. A live visitor's step is unknown, so steps are pooled."""

    terms: pl.Series
    ids: np.ndarray
    components: np.ndarray  # (intents, terms)
    shares: np.ndarray
    alpha: np.ndarray  # the persistence of a first session's prior, and of a later one's

    @classmethod
    def of(cls, model: TopicTracker, terms: pl.Series, ids: list[int]) -> "Intents":
        return cls(terms, np.array(ids, np.int32), model.pooled_components_, model.shares_, model.alpha_[-1])

    @classmethod
    def load(cls, folder: Path | None) -> "Intents | None":
        if folder is None or not (folder / "terms.parquet").exists():
            return None
        return cls(read(folder / "terms.parquet")["term"], *load_arrays(folder, cls._fields[1:]))

    def save(self, folder: Path) -> None:
        self.terms.to_frame("term").write_parquet(folder / "terms.parquet")
        save_arrays(folder, **{name: getattr(self, name) for name in self._fields[1:]})


class Inheritance(NamedTuple):
    """What a fit takes over from the last."""

    previous: Path | None
    refit: bool
    next_id: int
    now: datetime


def fit_intents(
    out: Path,
    counted: Path,
    padded: Path,
    pages: Path,
    shape: SequenceSettings,
    settings: IntentSettings,
    inheritance: Inheritance,
    memory_gb: float = 4,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    previous, refit, next_id, now = inheritance
    steps, terms = modelled_steps(load_steps(counted, shape.steps), read_terms(pages)["term"])
    grid, earlier = read(padded / "grid.parquet"), Intents.load(previous)
    history = read(previous / "history.parquet") if previous else None
    sessions = sum(np.count_nonzero(np.diff(step.indptr)) for step in steps)
    most = min(sessions, len(terms))
    if most < 2:
        write_no_tables(out)
        gone = lineage.Succession([], next_id, [], [] if earlier is None else earlier.ids.tolist(), None)
        lineage.extend_history(history, gone, [], now).write_parquet(out / "history.parquet")
        return gone._asdict()
    if settings.intents != "auto" and settings.intents > most:
        raise InputError(
            f"{settings.intents} intents are more than the data can bear: buyers have {sessions:,} sessions and "
            f"{len(terms):,} telling activities. Ask for at most {most:,}, or use `--intents auto`."
        )

    last, choice = read_json(previous / "facts.json") if previous and not refit else {}, None
    made_with = settings.model_dump() | shape.model_dump()
    if settings.intents == "auto":
        choice = _choose_count(steps, int(sessions), int(most), last.get("choice"), settings.seed)
    count = choice["chosen"] if choice else int(settings.intents)
    if shape.dummy_tokens:
        steps, terms = with_dummy_tokens(steps, grid, shape), pl.concat([terms, pl.Series([DUMMY])])
    before = lineage.realigned(earlier.components, earlier.terms, terms) if earlier else None
    # An intent whose pages have all gone, as when a site is relaunched, is nothing to start from.
    start = before[before.sum(axis=1) > 0.05] if before is not None and len(before) <= count and not refit else None
    model = TopicTracker(count, settings.method, random_state=settings.seed, state_mb=int(256 * memory_gb))
    # Whoever changes how intents are fitted wants to see its whole effect at once.
    carries_on = start is not None and last.get("settings") == made_with
    if start is not None and carries_on and len(start) == count:
        _carry_on(model, steps, start, on_progress)
    else:
        model.fit(steps, start=start, on_progress=on_progress)

    succession = lineage.succeed(
        None if before is None else np.sqrt(before),
        earlier.ids.tolist() if earlier else [],
        np.sqrt(model.pooled_components_),
        next_id,
    )
    Intents.of(model, terms, succession.ids).save(out)
    ids = np.array(succession.ids, np.int32)
    names, waiting = write_tables(out, model, ids, steps, terms, grid, previous if carries_on else None)
    lineage.extend_history(history, succession, names, now).write_parquet(out / "history.parquet")
    return succession._asdict() | {"settings": made_with, "choice": choice, "refit": refit, "waiting": waiting}


def modelled_steps(steps: list[csr_array], terms: pl.Series) -> tuple[list[csr_array], pl.Series]:
    columns = telling_activities(steps, terms)
    return in_parallel(lambda step: with_columns(step, columns), steps), terms.gather(columns)


def with_dummy_tokens(steps: list[csr_array], grid: pl.DataFrame, shape: SequenceSettings) -> list[csr_array]:
    tokens = grid["session"].is_null().to_numpy().reshape(-1, shape.steps) * np.float32(shape.dummy_tokens)
    return [hstack([step, csr_array(tokens[:, [number]])], format="csr") for number, step in enumerate(steps)]


def _choose_count(
    steps: list[csr_array], sessions: int, most: int, last: dict[str, Any] | None, seed: int
) -> dict[str, Any]:
    """The `last` choice until the sessions have doubled or halved. More sessions never take an intent away."""
    if last and last["chosen"] <= most and last["sessions"] / 2 < sessions < 2 * last["sessions"]:
        return last
    choice = choose_topic_count(steps, seed)
    if last and sessions > last["sessions"] and choice["chosen"] < last["chosen"] <= most:
        choice = last
    return choice | {"sessions": sessions}


def _carry_on(
    model: TopicTracker, steps: list[csr_array], start: np.ndarray, on_progress: Callable[[float], None] | None
) -> None:
    """Fit a bounded sample, which differs from night to night. The last fit stands in for the rest."""
    share, sequences = min(1, _NIGHTLY_PAIRS / sum(step.nnz for step in steps)), steps[0].shape[0]
    rows = np.sort(np.random.default_rng(sequences).permutation(sequences)[: math.ceil(share * sequences)])
    model.fit([step[rows] for step in steps], start=start, on_progress=on_progress)
    blend = share * model.pooled_components_ + (1 - share) * start
    model.pooled_components_ = blend / blend.sum(axis=1, keepdims=True)
