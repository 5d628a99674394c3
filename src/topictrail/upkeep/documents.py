"""Erase forgotten documents, and the old texts of replaced ones, from every release of a collection."""

from collections import Counter

import numpy as np
import polars as pl
from scipy.sparse import load_npz, save_npz

from topictrail.documents.cleaning import own_words
from topictrail.documents.corpus import DOCUMENT, KEPT_FILE, TEXT_FILE, CorpusRecord, current, parts
from topictrail.documents.counts import CountsRecord, count_terms, load_counts
from topictrail.documents.embeddings import embedding_files
from topictrail.events.privacy import masked
from topictrail.models.sparse import document_frequencies
from topictrail.settings import TokenSettings
from topictrail.upkeep.erased import Erased, scrub_words
from topictrail.workspace.atomic import new_folder, remove, replacing
from topictrail.workspace.cache import RECORD_FILE
from topictrail.workspace.files import read, rewrite, scan
from topictrail.workspace.folder import ForgottenIds, Workspace
from topictrail.workspace.release import Release

_BY_DOCUMENT = (
    ("document_themes.parquet", "document", "forgotten"),
    (KEPT_FILE, "id", "forgotten"),
    ("theme_examples.parquet", "document", "blank"),
    ("trend_examples.parquet", "document", "blank"),
)
"""The files with a row for a document, the column of its id, and whether the row goes with its id or its text."""


def find_documents(workspace: Workspace) -> Erased:
    forgotten, corpora = workspace.forgotten(), [release.model_path("corpus") for release in workspace.releases()]
    stored = scan(part for corpus in corpora for part in parts(corpus)).select("id", "digest").unique().collect()
    documents = set(forgotten.among(stored["id"].drop_nulls().unique(), DOCUMENT))
    owners = (pair for corpus in corpora for pair in CorpusRecord.load(corpus / RECORD_FILE).owners.items())
    files = {path: id for path, id in owners if id in documents}
    digests = stored.filter(pl.col("id").is_in(list(files.values())))["digest"].cast(pl.String)
    fingerprints = set(forgotten.marks([*files, *files.values(), *digests], TEXT_FILE))
    return Erased(documents=documents, fingerprints=fingerprints, rows=len(documents))


def erase_documents(workspace: Workspace, erased: Erased) -> None:
    """Blank their rows, which keep their places so that counts and models still line up."""
    releases = workspace.releases()
    if releases[-1].state.settings.kind != "documents":
        return
    in_use = (current(each.model_path("corpus"), "id", "digest") for each in (releases[-1], workspace.published()))
    versions = pl.concat(in_use).group_by("id").agg(in_use="digest")
    marks = [(release, _marked(release, versions, erased)) for release in releases]
    # A release's history quotes names from earlier ones, whose vocabularies may have had other words.
    if any(marked["blank"].any() for _, marked in marks):
        terms = [_terms(release, marked["blank"].to_numpy()) for release, marked in marks]
        theirs = set[str]().union(*(only_theirs for only_theirs, _ in terms))
        for release, (_, others) in reversed(list(zip(releases, terms, strict=True))):
            scrub_words(release.path, theirs - others)
    for release, marked in marks:
        if marked["blank"].any():
            # Whatever shows which rows these are is changed last.
            _clean_tables(release, marked)
            _clean_counts(release, marked["blank"].to_numpy())
            _clean_embeddings(release, marked["blank"].to_numpy())
            _clean_boilerplate(release, marked["blank"])
            _clean_corpus(release, marked)
        _recount(release, workspace.forgotten())


def _marked(release: Release, versions: pl.DataFrame, erased: Erased) -> pl.DataFrame:
    """Mark the stored rows that are `forgotten`, that must be `blank`, and whose id is left with no text (`lost`)."""
    stored = scan(parts(release.model_path("corpus"))).select("id", "digest", has_text=pl.col("text") != "")
    stored = stored.join(versions.lazy(), on="id", how="left", maintain_order="left")
    is_forgotten = pl.col("id").is_in(list(erased.documents))
    is_old = pl.col("has_text") & ~pl.col("in_use").list.contains(pl.col("digest"))
    is_lost = is_old & pl.col("id").is_last_distinct()
    return (
        stored.select("id", forgotten=is_forgotten, blank=is_forgotten | is_old, lost=is_lost)
        .collect()
        .fill_null(False)
    )


def _clean_tables(release: Release, marked: pl.DataFrame) -> None:
    shown = marked.filter(pl.col("id").is_last_distinct())
    for name, column, mark in _BY_DOCUMENT:
        for path in release.path.rglob(name):
            rewrite(path, read(path).filter(~pl.col(column).is_in(shown.filter(mark)["id"].implode())))


def _terms(release: Release, blank: np.ndarray) -> tuple[set[str], set[str]]:
    """Return the terms that only these rows have, and those that others have."""
    if release.damaged_model("term-counts"):
        remove(release.model_path("term-counts"))
        corpus = release.model("corpus", CorpusRecord)
        assert corpus
        with new_folder(release.model_path("term-counts")) as folder:
            count_terms(folder, corpus, release.state.settings.part(TokenSettings), None).save(folder / RECORD_FILE)
    counted = release.model("term-counts", CountsRecord)
    assert counted
    counts, terms = load_counts(counted)
    theirs, others = (set(terms.filter(document_frequencies(counts[rows]) > 0)) for rows in (blank, ~blank))
    return theirs - others, others


def _clean_counts(release: Release, blank: np.ndarray) -> None:
    start = 0
    for path in sorted(release.model_path("term-counts").glob("counts-*.npz")):
        part = load_npz(path)
        own, start = blank[start : start + part.shape[0]], start + part.shape[0]
        if own.any():
            part.data[own.repeat(np.diff(part.indptr))] = 0
            part.eliminate_zeros()
            with replacing(path) as temporary:
                save_npz(temporary, part, compressed=False)


def _clean_embeddings(release: Release, blank: np.ndarray) -> None:
    if release.damaged_model("embeddings"):  # The rows of what is left cannot be told. The next run makes them again.
        remove(release.model_path("embeddings"))
    start = 0
    for path in embedding_files(release.model_path("embeddings")):
        with np.load(path) as archive:
            own, start = blank[start : start + len(archive["digests"])], start + len(archive["digests"])
            if own.any():
                with replacing(path) as temporary, temporary.open("wb") as file:
                    np.savez(
                        file, digests=archive["digests"] * ~own, vectors=np.where(own[:, None], 0, archive["vectors"])
                    )


def _clean_boilerplate(release: Release, blank: pl.Series) -> None:
    """Drop the sentences that only these rows have."""
    paths = list(release.path.rglob("boilerplate.parquet"))
    if sentences := list({text for path in paths for text in read(path)["text"]}):
        texts = scan(parts(release.model_path("corpus"))).select("text").collect()["text"]

        def among(rows: pl.Series) -> set[str]:
            return set(
                own_words(texts.filter(rows)).str.extract_many(sentences, overlapping=True).explode().drop_nulls()
            )

        if (theirs := among(blank)) and (gone := theirs - among(~blank)):
            for path in sorted(paths, key=lambda path: len(path.parts)):
                rewrite(path, read(path).filter(~pl.col("text").is_in([*gone, *map(masked, gone)])))


def _clean_corpus(release: Release, marked: pl.DataFrame) -> None:
    start, folder = 0, release.model_path("corpus")
    if marked["lost"].any():
        # So that after a rollback to this release, giving the files again brings their texts back.
        CorpusRecord.load(folder / RECORD_FILE).replace(seen={}).save(folder / RECORD_FILE)
    for path in parts(folder):
        part = read(path)
        own, start = marked.slice(start, len(part)), start + len(part)
        if own["blank"].any():
            unnamed = pl.when(~own["forgotten"]).then(pl.col("id", "time", "digest"))
            text = pl.when(own["blank"]).then(pl.lit("")).otherwise("text").alias("text")
            part = part.with_columns(part["digest"].set(own["lost"], 0))
            rewrite(path, part.with_columns(unnamed, text), compression="lz4")


def _recount(release: Release, forgotten: ForgottenIds) -> None:
    folder = release.model_path("corpus")
    record, ids = CorpusRecord.load(folder / RECORD_FILE), scan(parts(folder)).select("id").collect()["id"]
    erased = set(forgotten.among(record.owners.values(), DOCUMENT))
    theirs, left = {path for path, id in record.owners.items() if id in erased}, ids.drop_nulls().n_unique()
    record.replace(
        documents=left,
        erased=ids.null_count(),
        owners={path: id for path, id in record.owners.items() if path not in theirs},
        seen={path: stamp for path, stamp in record.seen.items() if path not in theirs},
        dropped=Counter(record.dropped) + Counter(forgotten=record.documents - left),
    ).save(folder / RECORD_FILE)
    if not release.damaged_file():
        rows, kept = release.summary.rows, len(release.table("document_themes"))
        summary = release.summary.replace(documents=kept, rows=rows.without({"forgotten": rows.kept - kept}))
        summary.save(release.path / "summary.json")
