"""Bring a collection's themes up to date, and give every document its current one."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.documents.clusters import Cluster, Clustering
from topictrail.documents.collection import Collection, Stored
from topictrail.documents.corpus import parts
from topictrail.documents.fitted import DocumentThemesRecord, FittedThemes
from topictrail.documents.prototypes import Sample, leading
from topictrail.documents.selection import choose_count
from topictrail.documents.spaces import EmbeddingSpace, Features, Space, TermSpace
from topictrail.documents.tables import contrasts, stored_clusters, write_tables
from topictrail.errors import InputError
from topictrail.models.similarity import best_pairs
from topictrail.models.sparse import commonest, document_frequencies, evenly, non_empty
from topictrail.models.threads import one_blas_thread
from topictrail.readers.distinct import positions
from topictrail.readers.times import microseconds
from topictrail.settings import DocumentThemeSettings
from topictrail.topics.matching import continued
from topictrail.topics.theme_updates import FADED, SAMPLE, fading, new_model
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.clock import count_days, end_of_data
from topictrail.workspace.files import scan
from topictrail.workspace.policy import Reason
from topictrail.workspace.summary import Choice, NewSubject

Fit = TaskResult[DocumentThemesRecord]
_SAMPLED_OF_A_CLUSTER = 200
_RECENT = 1000
"""A subject may gather over small batches, until this many documents have come."""


@one_blas_thread()
def update_themes(
    out: Path,
    stored: Stored,
    settings: DocumentThemeSettings,
    previous: Fit | None,
    reason: Reason | None,
    next_id: int,
) -> DocumentThemesRecord:
    """Update the themes with the new documents, or refit them if there is a `reason`, and label every document."""
    corpus, standing = stored.corpus.record, None if reason else previous
    before = previous.record if previous else DocumentThemesRecord(next_id=next_id, rows=corpus.rows)
    # An update keeps the weighting that its model began with, when the collection held only its first documents.
    first = scan(parts(stored.corpus.path)).head(before.rows if standing else corpus.rows)
    if settings.weighting == "auto" and first.select(pl.col("counted").all()).collect().item():
        settings = settings.updated({"weighting": "paper"})
    collection = _modelled(Collection.load(stored), settings)
    times, is_new = collection.documents["time"], collection.rows >= before.rows
    as_of = end_of_data([count_days(times)])
    weights = fading(((microseconds(as_of) if as_of else 0) - times.to_physical()).fill_null(0).to_numpy(), settings)
    earlier = stored_clusters(previous, collection) if previous else np.full(len(times), -1)
    sampled = sample_of(collection, earlier, is_new)
    features, choice = collection.features[sampled], before.choice

    if standing:
        space = _carried(standing, collection, as_of, settings)
        # The sketch cannot unlearn a replaced text, so its successor waits for a refit rather than count twice.
        added = np.flatnonzero(is_new & ~collection.documents["replaces"].to_numpy())
    else:
        count, choice = _count(features, settings, before, reason)
        space, added = _empty(features, count, settings), np.arange(len(times))
    space.add(collection.features[added], weights[added])

    had = {cluster.id: earlier[sampled] == cluster.id for cluster in before.all_clusters}
    members = np.array(list(had.values()), bool).reshape(-1, len(sampled)).T
    sample, rows = Sample.of(space.vectors(features), weights[sampled]), collection.rows[sampled]
    clustering = Clustering(sample, rows, list(before.all_clusters), members, next_id)
    clustering.keep(members.sum(axis=0) > 0)
    if reason and _is_asked_again(settings, before, reason):
        clustering.clusters = [c.replace(origin="fit") if c.origin == "birth" else c for c in clustering.clusters]
    born = clustering.add_subjects(_periods(rows, before), settings.seed) if is_new[sampled].any() else []
    clustering.settle()
    if standing:
        clustering.follow(space, features)
    else:
        held = {each.id for each in clustering.clusters if each.origin != "fit"} - {*born}
        clustering.refit(space, features, max(count - len(held), 0))
        if settings.themes == "auto" and choice is not before.choice and clustering.add_subjects([], settings.seed):
            clustering.settle()
    clustering.renumber_changed(had)

    themes, labels = _labelled(space, collection, clustering, weights)
    clustering.keep(np.isin([each.id for each in clustering.clusters], [each.id for each in themes.clusters]))
    own_terms = contrasts(collection, sampled, clustering.members)
    alike = best_pairs(contrasts(collection, sampled, members), own_terms)[2]
    record = before.replace(
        next_id=clustering.next_id,
        agreement=round(float(alike.mean()), 4) if len(alike) else None,
        choice=choice,
        added=len(added),
        as_of=as_of,
        rows=corpus.rows,
        first_rows=before.first_rows or before.rows,
        replaced=before.replaced if standing else corpus.replaced,
        erased=corpus.erased,
        rules=stored.counts.record.rules,
        asked=settings.themes,
        embedding_model=stored.embeddings and stored.embeddings.record.model,
        new_subjects=_new_subjects(born, labels["theme"], is_new),
        correction=None,
    )
    descriptions = _described(space, features, clustering.members, own_terms)
    return write_tables(out, collection, themes, labels, descriptions, record, previous)


def sample_of(collection: Collection, clusters: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """Choose documents from all over a collection, with enough of the latest and of each of their `clusters`."""
    rows = collection.informed
    some = [evenly(rows, SAMPLE), evenly(rows[is_new[rows]], SAMPLE // 4), rows[-_RECENT:]]
    some += [evenly(rows[clusters[rows] == own], _SAMPLED_OF_A_CLUSTER) for own in np.unique(clusters)]
    return np.unique(np.concatenate(some))


def _modelled(collection: Collection, settings: DocumentThemeSettings) -> Collection:
    """Keep the terms that the themes use."""
    frequencies = document_frequencies(collection.counts)
    if settings.weighting != "paper" and len(collection.rows) >= 50:
        # A word in one document relates it to no other. It enters once a second has it.
        frequencies *= frequencies > 1
    columns = commonest(frequencies, settings.max_terms)
    collection = replace(collection, counts=collection.counts[:, columns], terms=collection.terms.gather(columns))
    informed = len(non_empty(collection.counts))
    if (most := min(informed, len(columns))) < (2 if settings.themes == "auto" else max(2, settings.themes)):
        raise InputError(
            f"The documents with terms ({informed:,}) or the terms ({len(columns):,}) are too few for these themes. "
            + (f"Ask for at most {most}." if most > 1 else "Check that the text column holds the text.")
        )
    return collection


def _count(
    sample: Features, settings: DocumentThemeSettings, before: DocumentThemesRecord, reason: Reason | None
) -> tuple[int, Choice | None]:
    """Return how many clusters a refit should have. Only a change to the setting `themes` lowers their number."""
    if reason and reason.cause == "upkeep" and before.ids:
        return min(len(before.all_clusters), *sample.shape), before.choice
    choice = (
        choose_count(sample, lambda count: _empty(sample, count, settings), settings.seed)
        if settings.themes == "auto"
        else None
    )
    count, had = choice.chosen if choice else int(settings.themes), len(before.all_clusters)
    if reason and not _is_asked_again(settings, before, reason) and had > count:
        count, choice = had, before.choice
    return min(count, *sample.shape), choice


def _is_asked_again(settings: DocumentThemeSettings, before: DocumentThemesRecord, reason: Reason) -> bool:
    return reason.cause == "settings" and settings.themes != before.asked


def _empty(features: Features, count: int, settings: DocumentThemeSettings) -> Space:
    if isinstance(features, np.ndarray):
        return EmbeddingSpace(np.zeros(features.shape[1:] * 2))
    return TermSpace(new_model(count, settings))


def _carried(standing: Fit, collection: Collection, as_of: datetime | None, settings: DocumentThemeSettings) -> Space:
    """Return the standing analysis, faded and under today's terms."""
    themes = FittedThemes.load(standing)
    if isinstance(themes.space, TermSpace):
        themes.space.model.select_terms(positions(collection.terms, themes.terms))
    if as_of and standing.record.as_of:
        themes.space.fade(fading(microseconds(as_of) - microseconds(standing.record.as_of), settings))
    return themes.space


def _periods(rows: np.ndarray, before: DocumentThemesRecord) -> list[np.ndarray]:
    """Mark the sampled `rows` that are new, then twice as many of the latest, and so on."""
    starts, end = [before.rows], rows.max() + 1
    while starts[-1] > (earliest := max(end - _RECENT, before.first_rows or before.rows)):
        starts.append(max(2 * starts[-1] - end, earliest))
    return [rows >= start for start in starts]


def _labelled(
    space: Space, collection: Collection, clustering: Clustering, weights: np.ndarray
) -> tuple[FittedThemes, pl.DataFrame]:
    """Label every document, with the clusters that have any and have not faded."""
    vectors, floors = clustering.sample.groups(clustering.members).prototypes
    clusters = [each.replace(floor=floor) for each, floor in zip(clustering.clusters, floors.tolist(), strict=True)]
    themes = FittedThemes(space, collection.terms, clusters, vectors)
    labels = themes.assign(collection.features)
    own = labels["cluster"].fill_null(-1).to_numpy()
    sizes = [float(weights[own == each.id].sum()) for each in clusters]
    alive = [at for at, each in enumerate(clusters) if sizes[at] > FADED * each.peak]
    grown: list[Cluster] = [clusters[at].replace(peak=max(clusters[at].peak, sizes[at])) for at in alive]
    themes = replace(themes, clusters=grown, prototypes=vectors[:, alive])
    return themes, labels if len(alive) == len(clusters) else themes.assign(collection.features)


def _described(space: Space, features: Features, members: np.ndarray, own_terms: np.ndarray) -> np.ndarray:
    """Describe each cluster by the topic that has much the same documents, or else by its `own_terms`."""
    if (topics := space.topic_terms) is not None:
        of_topics = leading(space.scores(features, len(topics)))
        for cluster, topic in continued(of_topics.T * 1.0, members.T * 1.0).items():
            own_terms[cluster] = topics[topic]
    return own_terms


def _new_subjects(born: list[int], themes: pl.Series, is_new: np.ndarray) -> list[NewSubject]:
    own = {theme: (themes == theme).fill_null(False).to_numpy() for theme in born}
    return [
        NewSubject(theme=theme, documents=has.sum(), arrivals=is_new.sum(), arrived=has[is_new].sum())
        for theme, has in own.items()
        if has.any()
    ]
