"""Term counts of every stored document. Only parts that have not been counted are tokenised."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from topictrail.documents.chunks import split_texts
from topictrail.documents.corpus import parts
from topictrail.documents.tokens import recognise_languages, term_rule, word_matrix, words
from topictrail.models.tallies import renumbered, tally
from topictrail.readers.distinct import map_distinct, positions
from topictrail.settings import TokenSettings
from topictrail.workspace.atomic import link, read_json
from topictrail.workspace.batches import read, scan

_BYTES_AT_ONCE = 200_000_000


def count_terms(out: Path, corpus: Path, settings: TokenSettings, *, previous: Path | None) -> dict[str, Any]:
    """Terms are numbered as they first appear, so that old counts stay valid."""
    before = read_json(previous / "facts.json") if previous else {}
    terms, languages, done = pl.Series("term", [], pl.String), settings.languages, 0
    if previous and before["settings"] == settings.model_dump():
        terms, languages, done = (
            read(previous / "terms.parquet")["term"],
            before["languages"],
            before["parts"],
        )
        for stored in previous.glob("counts-*.npz"):
            link(stored, out / stored.name)
    for number, part in list(enumerate(parts(corpus)))[done:]:
        size = pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum()
        rows = scan(part).select("text", "counted", stretch=pl.struct("counted", size // _BYTES_AT_ONCE).rle_id())
        for place, stretch in enumerate(rows.collect().partition_by("stretch")):
            chunks, is_bag = split_texts(stretch["text"]), stretch["counted"][0]
            by_chunk, found = word_matrix(chunks.distinct.to_list(), str.split if is_bag else words)
            if not is_bag:
                languages = languages or recognise_languages(
                    dict(zip(found, (np.bincount(chunks.numbers) @ by_chunk).tolist(), strict=True))
                )
                found = map_distinct(found, term_rule(languages, settings.stem), pl.String)
            found = found.replace("", None)
            terms = pl.concat([terms, found.drop_nulls().unique().sort()]).unique(maintain_order=True)
            by_chunk = renumbered(by_chunk, positions(found, terms), len(terms))
            counts = tally(chunks.numbers, np.r_[0, chunks.ends[:-1]], chunks.ends, by_chunk)
            save_npz(out / f"counts-{number:06}-{place:04}.npz", counts, compressed=False)
    terms.to_frame("term").write_parquet(out / "terms.parquet")
    return {"settings": settings.model_dump(), "languages": languages, "parts": len(parts(corpus))}


def load_counts(folder: Path) -> tuple[csr_array, pl.Series]:
    """One row for each stored document, replaced ones included."""
    terms, stored = (
        read(folder / "terms.parquet")["term"],
        list(map(load_npz, sorted(folder.glob("counts-*.npz")))),
    )
    for counts in stored:
        counts.resize((counts.shape[0], len(terms)))
    return vstack(stored, format="csr"), terms
