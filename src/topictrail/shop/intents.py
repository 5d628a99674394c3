"""Fit the Topic Tracking Model to buyers' sequences, and write what it found."""

import warnings
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack
from sklearn.exceptions import ConvergenceWarning

from topictrail import lineage
from topictrail.errors import InputError
from topictrail.models.topic_count import choose_topic_count
from topictrail.models.topic_tracking import TopicTrackingModel
from topictrail.settings import IntentSettings, SequenceSettings
from topictrail.shop.pages import read_terms
from topictrail.shop.sequences import load_steps
from topictrail.shop.vocabulary import telling_activities
from topictrail.workspace.atomic import read_json
from topictrail.workspace.batches import load_arrays, read, save_arrays

DUMMY = "(dummy session)"
_TABLES: dict[str, Any] = {
    "intents": {"intent": pl.Int32, "name": pl.String, "share": pl.Float64},
    "intent_terms": {
        "intent": pl.Int32,
        "step": pl.Int32,
        "term": pl.String,
        "probability": pl.Float64,
        "lift": pl.Float64,
    },
    "session_intents": {
        **dict.fromkeys(["sequence", "visitor", "session"], pl.String),
        **{"step": pl.Int32, "intent": pl.Int32, "probability": pl.Float64, "informed": pl.Boolean},
    },
}
warnings.filterwarnings("ignore", category=ConvergenceWarning, module=__name__)


class Intents(NamedTuple):
    """What scoring and the next fit need of a fit. A live visitor's step is unknown, so steps are pooled."""

    terms: pl.Series
    ids: np.ndarray
    components: np.ndarray  # (intents, terms)
    shares: np.ndarray
    alpha: np.ndarray  # the persistence of a first session's prior, and of a later one's

    @classmethod
    def of(cls, model: TopicTrackingModel, terms: pl.Series, ids: list[int]) -> "Intents":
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
        for name, schema in _TABLES.items():
            pl.DataFrame(schema=schema).write_parquet(out / f"{name}.parquet")
        gone = lineage.Succession([], next_id, [], [] if earlier is None else earlier.ids.tolist(), None)
        lineage.extend_history(history, gone, [], now).write_parquet(out / "history.parquet")
        return gone._asdict()
    if settings.intents != "auto" and settings.intents > most:
        raise InputError(
            f"{settings.intents} intents are more than the data can bear: buyers have {sessions:,} sessions and "
            f"{len(terms):,} telling activities. Ask for at most {most:,}, or use `--intents auto`."
        )

    choice = read_json(previous / "facts.json").get("choice") if previous and not refit else None
    if settings.intents != "auto":
        choice = None
    elif not choice or not choice["sessions"] / 2 < sessions < 2 * choice["sessions"] or choice["chosen"] > most:
        choice = choose_topic_count(steps, settings.seed) | {"sessions": int(sessions)}
    count = choice["chosen"] if choice else int(settings.intents)
    if shape.dummy_tokens:
        steps, terms = with_dummy_tokens(steps, grid, shape), pl.concat([terms, pl.Series([DUMMY])])
    before = lineage.realigned(earlier.components, earlier.terms, terms) if earlier else None
    model = TopicTrackingModel(count, settings.method, random_state=settings.seed, state_mb=int(256 * memory_gb))
    model.fit(
        steps,
        start=before if before is not None and len(before) == count and not refit else None,
        on_progress=on_progress,
    )

    succession = lineage.succeed(
        None if before is None else np.sqrt(before),
        earlier.ids.tolist() if earlier else [],
        np.sqrt(model.pooled_components_),
        next_id,
    )
    Intents.of(model, terms, succession.ids).save(out)
    names = _write_tables(out, model, steps, terms, grid, np.array(succession.ids, np.int32))
    lineage.extend_history(history, succession, names, now).write_parquet(out / "history.parquet")
    return succession._asdict() | {"choice": choice, "refit": refit}


def modelled_steps(steps: list[csr_array], terms: pl.Series) -> tuple[list[csr_array], pl.Series]:
    columns = telling_activities(steps, terms)
    return [step[:, columns] for step in steps], terms.gather(columns)


def with_dummy_tokens(steps: list[csr_array], grid: pl.DataFrame, shape: SequenceSettings) -> list[csr_array]:
    tokens = grid["session"].is_null().to_numpy().reshape(-1, shape.steps) * np.float32(shape.dummy_tokens)
    return [hstack([step, csr_array(tokens[:, [number]])], format="csr") for number, step in enumerate(steps)]


def _write_tables(
    out: Path,
    model: TopicTrackingModel,
    steps: list[csr_array],
    terms: pl.Series,
    grid: pl.DataFrame,
    ids: np.ndarray,
) -> list[str]:
    tops, shares = [], np.zeros(len(ids))
    for number, (counts, mixes) in enumerate(zip(steps, model.track(steps), strict=True)):
        informed = np.diff(counts.indptr) > 0
        shares += mixes[informed].sum(axis=0, dtype=np.float64)
        rows = grid.gather_every(len(steps), number)
        tops.append(
            rows.with_columns(intent=ids[mixes.argmax(axis=1)], probability=mixes.max(axis=1), informed=informed)
        )

    pooled = model.pooled_components_
    lift = pooled / (model.shares_ @ pooled)
    distinctive = pooled * np.sqrt(lift)
    names, leading = lineage.name_topics(distinctive, terms), lineage.leading(distinctive)
    # The same terms at every step, so that each can be followed as the purchase nears.
    intent_terms = [
        pl.DataFrame(
            {
                "intent": np.repeat(ids, leading.shape[1]),
                "step": number + 1,
                "term": terms.gather(leading.ravel()),
                "probability": np.take_along_axis(components, leading, 1).ravel(),
                "lift": np.take_along_axis(lift, leading, 1).ravel(),
            }
        )
        for number, components in enumerate(model.components_)
    ]
    tables = {
        "intents": pl.DataFrame({"intent": ids, "name": names, "share": shares / shares.sum()}).sort("intent"),
        "intent_terms": pl.concat(intent_terms).sort(
            "intent", "step", "probability", descending=[False, False, True], maintain_order=True
        ),
        "session_intents": pl.concat(tops).drop_nulls("session").sort("sequence_number", "step"),
    }
    for name, schema in _TABLES.items():
        tables[name].select(list(schema)).cast(schema).write_parquet(out / f"{name}.parquet")
    return names
