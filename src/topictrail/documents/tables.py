"""Store a collection's themes, with the tables that describe them."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.preprocessing import normalize

from topictrail.documents.collection import Collection, with_excerpts
from topictrail.documents.fitted import DocumentThemesRecord, FittedThemes
from topictrail.documents.prototypes import Sample, product
from topictrail.documents.tokens import weighted
from topictrail.models.ita.rotation import kurtosis
from topictrail.models.sparse import non_empty
from topictrail.topics.naming import leading_terms, name_topics
from topictrail.topics.themes import write_theme_tables
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import load_arrays, read, save_arrays

_EXAMPLES, _CONSIDERED = 5, 200
_NAMING_TERMS = 3


def write_tables(
    out: Path,
    collection: Collection,
    themes: FittedThemes,
    labels: pl.DataFrame,
    descriptions: np.ndarray,
    record: DocumentThemesRecord,
    previous: TaskResult[DocumentThemesRecord] | None,
) -> DocumentThemesRecord:
    """`labels` are what the `themes` assign, and `descriptions` are the (clusters, terms) weights that name them."""
    labelled = collection.documents.hstack(labels).rename({"id": "document"})
    ids = list(dict.fromkeys(cluster.theme for cluster in themes.clusters))
    sizes = dict(labels["cluster"].value_counts().rows())
    # Each part of a merged theme must show in its name, so the smaller counts for more than its size.
    parts = [[(each.theme == theme) * (1 + sizes.get(each.id, 0)) ** 0.1 for each in themes.clusters] for theme in ids]
    terms = normalize(np.array(parts, np.float32) @ descriptions)
    record = record.replace(ids=ids, names=name_topics(terms, collection.terms), clusters=themes.clusters)
    record = record.replace(loose_themes=_loose_themes(labels["theme"], ids, terms, collection))

    themes.save(out)
    merged = labelled.filter(pl.col("cluster") != pl.col("theme")).select("row", "cluster").to_numpy().astype(np.int64)
    save_arrays(out, descriptions=descriptions, merged=merged)
    link(collection.stored.counts / "boilerplate.parquet", out / "boilerplate.parquet")
    labelled.select("document", "theme", "weight", "time").write_parquet(out / "document_themes.parquet")
    _examples(labelled, ids, terms, collection).write_parquet(out / "theme_examples.parquet")
    occurrences = collection.counts.sum(axis=0)
    write_theme_tables(out, terms, collection.terms, kurtosis(terms, occurrences / occurrences.sum()), record, previous)
    return record


def stored_clusters(fit: TaskResult[DocumentThemesRecord], collection: Collection) -> np.ndarray:
    """Return the cluster that each document had in a `fit`, or -1. A text that has been replaced since had none."""
    labels = read(fit / "document_themes.parquet").select("theme", id="document")
    theme: pl.Expr = pl.when(pl.col("row") < fit.record.rows).then("theme")
    if any(cluster.id != cluster.theme for cluster in fit.record.clusters):
        rows, clusters = load_arrays(fit.path, ["merged"])[0].T
        theme = pl.col("row").cast(pl.Int64).replace_strict(rows, clusters, default=theme)
    joined = collection.documents.join(labels, on="id", how="left", maintain_order="left")
    return joined.select(theme.fill_null(-1)).to_series().to_numpy()


def contrasts(collection: Collection, rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return (groups, terms) weights at unit length: how much more each group of some `rows` has of each term."""
    documents = weighted(collection.counts[rows], collection.counts)
    sums, sizes = Sample.of(documents, np.ones(len(rows))).sums(members).T, members.sum(axis=0)[:, None]
    others = (documents.sum(axis=0) - sums) / np.maximum(len(rows) - sizes, 1)
    more = np.maximum(sums / np.maximum(sizes, 1) - others, 0).astype(np.float32)
    return more / np.maximum(np.linalg.norm(more, axis=1, keepdims=True), 1e-30)


def _loose_themes(themes: pl.Series, ids: list[int], terms: np.ndarray, collection: Collection) -> dict[int, float]:
    """Return the themes that their leading terms say too little of, each with the share of documents that have one."""
    leading, own = leading_terms(terms)[:, :_NAMING_TERMS], themes.fill_null(-1).to_numpy()
    shares = {}
    for theme, columns in zip(ids, leading, strict=True):
        if len(rows := np.flatnonzero(own == theme)):
            shares[theme] = len(non_empty(collection.counts[rows][:, columns])) / len(rows)
    return {theme: round(share, 4) for theme, share in shares.items() if share < 0.5}


def _examples(labelled: pl.DataFrame, ids: list[int], terms: np.ndarray, collection: Collection) -> pl.DataFrame:
    """Pick each theme's typical documents: near its other documents, and rich in its leading terms."""
    near = labelled.with_row_index("place").drop_nulls("theme").sort("weight", "row", descending=[True, False])
    near = near.group_by("theme", maintain_order=True).head(_CONSIDERED)
    documents = weighted(collection.counts[near["place"].to_numpy()], collection.counts)
    richness = (product(documents, terms.T) * (near["theme"].to_numpy()[:, None] == ids)).sum(axis=1)
    best = near.with_columns(typical=pl.col("weight") * richness).sort(
        "theme", "typical", "row", descending=[False, True, False]
    )
    best = with_excerpts(best.group_by("theme", maintain_order=True).head(4 * _EXAMPLES), collection.stored.corpus.path)
    distinct = best.unique("text", keep="first", maintain_order=True)
    return distinct.group_by("theme", maintain_order=True).head(_EXAMPLES).select("theme", "document", "weight", "text")
