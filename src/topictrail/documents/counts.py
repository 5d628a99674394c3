"""Term counts of every stored document. Only parts that have not been counted are tokenised."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from topictrail.documents.corpus import CorpusRecord, parts
from topictrail.documents.tokens import recognise_languages, split_texts, term_rule, word_matrix, words
from topictrail.models.sparse import move_columns, sum_rows
from topictrail.readers.distinct import map_distinct, positions
from topictrail.settings import TokenSettings
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, scan
from topictrail.workspace.records import Record

_BYTES_AT_ONCE = 200_000_000


class CountsRecord(Record):
    settings: TokenSettings
    languages: list[str]
    part_digests: list[str]
    """Of the parts of the corpus that have been counted."""


def count_terms(
    out: Path, corpus: TaskResult[CorpusRecord], settings: TokenSettings, previous: TaskResult[CountsRecord] | None
) -> CountsRecord:
    """Tokenise the new documents. Terms are numbered as they first appear, so that old counts stay valid."""
    terms, languages, done = pl.Series("term", [], pl.String), settings.languages, 0
    if previous and previous.record.settings == settings:
        terms, languages = read(previous / "terms.parquet")["term"], previous.record.languages
        done = len(previous.record.part_digests)
        for stored in previous.path.glob("counts-*.npz"):
            link(stored, out / stored.name)
    for number, part in list(enumerate(parts(corpus.path)))[done:]:
        size = pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum()
        rows = scan(part).select("text", "counted", stretch=pl.struct("counted", size // _BYTES_AT_ONCE).rle_id())
        for place, stretch in enumerate(rows.collect().partition_by("stretch")):
            (chunks, numbers, lengths), is_bag = split_texts(stretch["text"]), stretch["counted"][0]
            by_chunk, found = word_matrix(chunks.to_list(), str.split if is_bag else words)
            if not is_bag:
                frequencies = np.bincount(numbers, minlength=len(chunks)) @ by_chunk
                languages = languages or recognise_languages(dict(zip(found, frequencies.tolist(), strict=True)))
                found = map_distinct(found, term_rule(languages, settings.stem), pl.String)
            found = found.replace("", None)
            terms = pl.concat([terms, found.drop_nulls().unique().sort()]).unique(maintain_order=True)
            counts = sum_rows(move_columns(by_chunk, positions(found, terms), len(terms)), numbers, lengths)
            save_npz(out / f"counts-{number:06}-{place:04}.npz", counts, compressed=False)
    terms.to_frame("term").write_parquet(out / "terms.parquet")
    return CountsRecord(settings=settings, languages=languages, part_digests=corpus.record.part_digests)


def load_counts(counted: TaskResult[CountsRecord]) -> tuple[csr_array, pl.Series]:
    """Return one row of counts for each stored document, replaced ones included, and the terms."""
    terms = read(counted / "terms.parquet")["term"]
    stored = list(map(load_npz, sorted(counted.path.glob("counts-*.npz"))))
    for counts in stored:
        counts.resize((counts.shape[0], len(terms)))
    return vstack(stored, format="csr"), terms
