"""Term counts of every stored document. Only parts that have not been counted are tokenised."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from topictrail.documents.corpus import parts
from topictrail.documents.tokens import count_words, recognise_languages, term_rule, words
from topictrail.models.compiling import in_parallel
from topictrail.readers.distinct import map_distinct, positions
from topictrail.settings import TokenSettings
from topictrail.workspace.atomic import link, read_json
from topictrail.workspace.batches import read

_CHARACTERS_AT_ONCE = 24_000_000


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
    split = lru_cache(2**20)(words)
    for number, part in list(enumerate(parts(corpus)))[done:]:
        stretch = pl.struct(
            "counted", pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum() // _CHARACTERS_AT_ONCE
        ).rle_id()
        stretches = read(part).with_columns(stretch=stretch).partition_by("stretch")
        counted = in_parallel(
            lambda rows: count_words(rows["text"], str.split if rows["counted"][0] else split), stretches
        )
        for place, (rows, (counts, found)) in enumerate(zip(stretches, counted, strict=True)):
            if not rows["counted"][0]:
                languages = languages or recognise_languages(dict(zip(found, counts.sum(axis=0).tolist(), strict=True)))
                found = map_distinct(found, term_rule(languages, settings.stem), pl.String)
            found = found.replace("", None)
            terms = pl.concat([terms, found.drop_nulls().unique().sort()]).unique(maintain_order=True)
            save_npz(
                out / f"counts-{number:06}-{place:04}.npz",
                _renumbered(counts, positions(found, terms), len(terms)),
                compressed=False,
            )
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


def _renumbered(counts: csr_array, columns: np.ndarray, width: int) -> csr_array:
    kept = columns >= 0
    mapping = csr_array(
        (np.ones(kept.sum(), np.float32), columns[kept], np.r_[0, kept.cumsum()].astype(np.int32)),
        (len(columns), width),
    )
    renumbered = counts @ mapping
    renumbered.sort_indices()
    return renumbered
