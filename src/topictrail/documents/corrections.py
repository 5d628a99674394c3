"""A user's corrections: merge themes, or split one. Later updates and refits hold on to the clusters that result."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topictrail.documents.clusters import Clustering
from topictrail.documents.collection import Collection, Stored
from topictrail.documents.fitted import DocumentThemesRecord, FittedThemes
from topictrail.documents.prototypes import Sample
from topictrail.documents.tables import contrasts, stored_clusters, write_tables
from topictrail.documents.themes import Fit, sample_of
from topictrail.errors import InputError
from topictrail.models.threads import one_blas_thread
from topictrail.workspace.files import load_arrays

_LEAST_IN_A_PART = 3


@one_blas_thread()
def merge_themes(out: Path, stored: Stored, fit: Fit, ids: list[int]) -> DocumentThemesRecord:
    """Make one theme of several, under the first one's id. No other document changes its theme."""
    if len(set(ids)) < 2:
        raise InputError("A merge needs two different themes.")
    themes, collection, descriptions = _load(stored, fit, ids)
    clusters = [each.replace(theme=ids[0], origin="user") if each.theme in ids else each for each in themes.clusters]
    record = fit.record.replace(correction=f"Theme {ids[0]} has taken in {', '.join(map(str, ids[1:]))}.")
    return _write(out, collection, replace(themes, clusters=clusters), descriptions, record, fit)


@one_blas_thread()
def split_theme(out: Path, stored: Stored, fit: Fit, theme: int, next_id: int, seed: int) -> DocumentThemesRecord:
    """Make two themes of one, or part a merged one again. They get new ids, since neither means what it did."""
    themes, collection, descriptions = _load(stored, fit, [theme])
    earlier = stored_clusters(fit, collection)
    sampled = sample_of(collection, earlier, np.zeros(len(earlier), bool))
    sample = Sample.of(themes.space.vectors(collection.features[sampled]), np.ones(len(sampled)))
    members = earlier[sampled, None] == [cluster.id for cluster in themes.clusters]
    clustering = Clustering(sample, collection.rows[sampled], list(themes.clusters), members, next_id)
    is_own = np.array([cluster.theme == theme for cluster in themes.clusters])
    parts = members[:, is_own] if is_own.sum() > 1 else clustering.halves(int(is_own.argmax()), seed)
    if parts.sum(axis=0).min() < _LEAST_IN_A_PART:
        raise InputError(f"Theme {theme} has too few documents to split, or they are all alike.")
    clustering.keep(~is_own)
    said = f"Theme {theme} has been split into {' and '.join(map(str, clustering.add(parts, 'user')))}."
    vectors, floors = sample.groups(parts).prototypes
    kept = clustering.clusters[: -len(floors)]
    added = [
        each.replace(floor=floor) for each, floor in zip(clustering.clusters[len(kept) :], floors.tolist(), strict=True)
    ]
    themes = replace(themes, clusters=kept + added, prototypes=np.hstack([themes.prototypes[:, ~is_own], vectors]))
    descriptions = np.vstack([descriptions[~is_own], contrasts(collection, sampled, parts)])
    return _write(
        out, collection, themes, descriptions, fit.record.replace(next_id=clustering.next_id, correction=said), fit
    )


def _load(stored: Stored, fit: Fit, ids: list[int]) -> tuple[FittedThemes, Collection, np.ndarray]:
    if unknown := [theme for theme in ids if theme not in fit.record.ids]:
        known = ", ".join(map(str, sorted(fit.record.ids)))
        raise InputError(f"There is no theme {unknown[0]}. The themes are: {known}.")
    themes = FittedThemes.load(fit)
    return themes, Collection.load(stored).with_terms(themes.terms), load_arrays(fit.path, ["descriptions"])[0]


def _write(
    out: Path,
    collection: Collection,
    themes: FittedThemes,
    descriptions: np.ndarray,
    record: DocumentThemesRecord,
    fit: Fit,
) -> DocumentThemesRecord:
    standing = {cluster.theme for cluster in themes.clusters}
    record = record.replace(new_subjects=[each for each in record.new_subjects if each.theme in standing])
    return write_tables(out, collection, themes, themes.assign(collection.features), descriptions, record, fit)
