"""Themes that keep their identity while documents, or sessions, arrive: births, retirements and assignment."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail import lineage
from topictrail.models.compiling import one_blas_thread
from topictrail.models.independent_topics import IndependentTopics
from topictrail.models.lanes import padded_rows, zero_rows
from topictrail.models.products import add_back, project
from topictrail.readers.distinct import positions
from topictrail.settings import ThemeSettings
from topictrail.workspace.atomic import read_json
from topictrail.workspace.batches import load_arrays, read, save_arrays

SAMPLE = 20_000
"""Documents enough to choose the number of themes, and to place each theme among its documents."""
_LADDER = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
_STABLE = 0.8
_MOST_BIRTHS = 6
_NOVEL = 0.3
"""The share of a new theme's terms' use that must have come since the themes last changed."""
_STRONG = 0.4
"""A new theme's least strength, as a share of the weakest old one's."""
_SECOND_SUBJECT = 0.9
"""The same for a second birth at once, which is otherwise only a part of the first."""
_FADED = 0.1
"""Of a theme's greatest weight of documents. Only a half-life can take it down."""
_ARRAYS = ("ids", "prototypes", "baseline", "peaks")


@dataclass(frozen=True)
class Themes:
    model: IndependentTopics
    terms: pl.Series
    ids: np.ndarray
    prototypes: np.ndarray  # (terms, themes): the mean document of each theme, at unit length
    baseline: np.ndarray  # the share of documents that held each term, when the themes last changed
    peaks: np.ndarray

    @classmethod
    def load(cls, folder: Path | None) -> "Themes | None":
        if folder is None or not (folder / "model.npz").exists():
            return None
        model = IndependentTopics.load(folder / "model.npz")
        return cls(model, read(folder / "terms.parquet")["term"], *load_arrays(folder, _ARRAYS))

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model.npz")
        self.terms.to_frame("term").write_parquet(folder / "terms.parquet")
        save_arrays(folder, **{name: getattr(self, name) for name in _ARRAYS})

    def with_terms(self, terms: pl.Series) -> "Themes":
        """Ready for documents under a new vocabulary."""
        columns = positions(terms, self.terms)
        baseline = np.where(columns >= 0, self.baseline[columns], 0)
        return replace(self, model=copy.copy(self.model).select_terms(columns), terms=terms, baseline=baseline)

    def nearness(self, counts: csr_array) -> np.ndarray:
        """Each document's cosine with each theme's prototype."""
        return project(self.model.weigh(counts), self.prototypes)[:, : len(self.ids)]

    def assign(self, counts: csr_array) -> pl.DataFrame:
        """Each document's `theme` and `weight`. One that shares no term with any theme has none."""
        nearness = self.nearness(counts)
        nearest = pl.DataFrame({"theme": self.ids[nearness.argmax(axis=1)], "weight": nearness.max(axis=1)})
        return nearest.select(pl.when(pl.col("weight") > 0).then(pl.all()))


def new_model(count: int, settings: ThemeSettings, **options: Any) -> IndependentTopics:
    weighting = "paper" if settings.weighting == "paper" else "damped"
    return IndependentTopics(
        count, random_state=settings.seed, rotation=settings.rotation, weighting=weighting, **options
    )


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """The positions of the largest counts above zero, in their own order."""
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])


def fading(ages: np.ndarray | float, settings: ThemeSettings) -> Any:
    """The weight of what is `ages` microseconds old."""
    return 0.5 ** (np.maximum(ages, 0) / 86_400e6 / (settings.half_life_days or np.inf))


def plan_fit(
    previous: Path | None, terms: pl.Series, sample: csr_array, made_with: dict[str, Any], now: int, refit: bool
) -> tuple[Themes | None, dict[str, Any]]:
    """The earlier themes, faded and under `terms`; and whether to `restart` or update them, with what `count`."""
    earlier, before = Themes.load(previous), read_json(previous / "facts.json") if previous else {}
    settings = ThemeSettings.model_construct(**made_with)
    same = earlier is not None and before["settings"] == made_with
    plan = {"settings": made_with, "now": now, "restart": refit or not same, "refit": refit}
    if earlier:
        earlier = earlier.with_terms(terms)
        earlier.model.fade(fading(now - before["now"], settings))
    if earlier and same:
        return earlier, plan | {"count": len(earlier.ids), "choice": before["choice"]}
    choice = _choose_count(sample, settings) if settings.themes == "auto" else None
    count = min(choice["chosen"] if choice else settings.themes, len(terms), np.count_nonzero(np.diff(sample.indptr)))
    return earlier, plan | {"count": int(count), "choice": choice}


def _choose_count(sample: csr_array, settings: ThemeSettings) -> dict[str, Any]:
    """The most themes that two halves of the documents agree on, with the `agreement` at each number."""
    rows = np.random.default_rng(settings.seed).permutation(np.flatnonzero(np.diff(sample.indptr)))
    sizes = [size for size in _LADDER if 10 * size <= len(rows) and size < sample.shape[1]]
    if not sizes:
        return {"chosen": max(1, min(2, len(rows), sample.shape[1])), "agreement": {}}
    halves = [new_model(sizes[-1], settings, rank=sizes[-1] + 20).fit(sample[half]) for half in np.array_split(rows, 2)]
    agreement = {}
    for size in reversed(sizes):
        cosines = lineage.pair_up(*(half.resize(size).components_ for half in halves))[1]
        # The mean would hide one theme of noise among many good ones.
        agreement[size] = round(float(cosines.mean() if cosines.min() > 0.5 else max(cosines.min(), 0)), 2)
    stable = [size for size in sizes if agreement[size] >= _STABLE]
    chosen = max(stable) if stable else max(sizes, key=agreement.__getitem__)
    return {"chosen": chosen, "agreement": {str(size): agreement[size] for size in sizes}}


@one_blas_thread()
def advance(
    earlier: Themes | None,
    restart: IndependentTopics | None,
    terms: pl.Series,
    feed: Callable[[IndependentTopics], object],
    sample: csr_array,
    next_id: int,
) -> tuple[Themes, lineage.Succession]:
    """Update `earlier` (already under `terms`) with `feed`, or fit `restart` in its place and keep its ids."""
    before = earlier.model.components_ if earlier else None
    peaks = dict(zip(earlier.ids.tolist(), earlier.peaks, strict=True)) if earlier and restart is None else {}
    model = restart if restart is not None else copy.copy(earlier.model)  # type: ignore[union-attr]
    feed(model)
    if earlier and restart is None:
        model = _evolved(model, earlier)
    # Documents may span fewer directions than were asked for.
    if 0 < (real := np.count_nonzero(model.spectrum())) < model.n_topics:
        model.resize(int(real))
    succession = lineage.succeed(before, earlier.ids.tolist() if earlier else [], model.components_, next_id)
    changed = earlier is None or restart is not None or succession.born
    themes = Themes(
        model,
        terms,
        np.array(succession.ids, np.int32),
        _prototypes(model, sample),
        model.frequencies_ / model.n_documents_ if changed else earlier.baseline,  # type: ignore[union-attr]
        np.maximum(model.strengths_ * model.n_documents_, [peaks.get(theme, 0) for theme in succession.ids]),
    )
    return themes, succession


def write_themes(
    folder: Path, themes: Themes, succession: lineage.Succession, earlier: Path | None, now: datetime | None
) -> None:
    """The model, and the tables that do not depend on which document has which theme."""
    themes.save(folder)
    components = themes.model.components_
    names, leading = lineage.name_topics(components, themes.terms), lineage.leading(components)
    pl.DataFrame({"theme": themes.ids, "name": names, "kurtosis": themes.model.kurtosis_}).sort("theme").write_parquet(
        folder / "themes.parquet"
    )
    terms = {
        "theme": np.repeat(themes.ids, leading.shape[1]),
        "term": themes.terms.gather(leading.ravel()),
        "weight": np.take_along_axis(components, leading, 1).ravel(),
    }
    pl.DataFrame(terms).filter(pl.col("weight") > 0).sort("theme", maintain_order=True).write_parquet(
        folder / "theme_terms.parquet"
    )
    history = read(earlier / "history.parquet") if earlier and (earlier / "history.parquet").exists() else None
    lineage.extend_history(history, succession, names, now).write_parquet(folder / "history.parquet")


def write_no_themes(folder: Path) -> None:
    pl.DataFrame(schema={"theme": pl.Int32, "name": pl.String, "kurtosis": pl.Float64}).write_parquet(
        folder / "themes.parquet"
    )
    pl.DataFrame(schema={"theme": pl.Int32, "term": pl.String, "weight": pl.Float32}).write_parquet(
        folder / "theme_terms.parquet"
    )
    lineage.extend_history(None, lineage.Succession([], 0, [], [], None), [], None).write_parquet(
        folder / "history.parquet"
    )


def _evolved(model: IndependentTopics, earlier: Themes) -> IndependentTopics:
    """The updated model, showing the old themes that have not faded and any new subjects."""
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

    def worth_showing(candidate: IndependentTopics) -> tuple[int, np.ndarray]:
        """How many old themes it continues; and their rows, with those that are strong and of newly common terms."""
        continued = list(lineage.pair_up(old, candidate.components_)[0])
        strong = candidate.strengths_ >= least
        return len(continued), np.union1d(
            continued, np.flatnonzero(strong & (candidate.components_**2 @ newness >= _NOVEL))
        ).astype(int)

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


def _prototypes(model: IndependentTopics, sample: csr_array) -> np.ndarray:
    """A theme's few leading terms miss most of its documents. Three rounds of spherical k-means find the rest."""
    documents, scores = model.weigh(sample), model.transform(sample)
    prototypes = padded_rows(np.maximum(model.components_, 0).T)
    for _ in range(3):
        members = zero_rows(documents.shape[0], model.n_topics)
        members[np.arange(len(members)), scores.argmax(axis=1)] = 1
        # The theme itself counts as one document, so that none is left empty.
        sums = padded_rows(np.maximum(model.components_, 0).T)
        add_back(documents, members, sums)
        prototypes = sums / np.maximum(np.linalg.norm(sums, axis=0), 1e-30)
        scores = project(documents, prototypes)[:, : model.n_topics]
    return prototypes
