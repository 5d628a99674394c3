"""Term counts of every stored document. Only parts that have not been counted are tokenised."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from topictrail.documents.boilerplate import find_boilerplate, without_boilerplate
from topictrail.documents.cleaning import own_words
from topictrail.documents.corpus import CorpusRecord, parts, texts_at
from topictrail.documents.tokens import Tokeniser
from topictrail.models.sparse import evenly, move_columns
from topictrail.readers.distinct import positions
from topictrail.settings import TokenSettings
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult, logic_hash
from topictrail.workspace.files import read, scan
from topictrail.workspace.records import Record

_BYTES_AT_ONCE = 200_000_000
_SEARCHED_FOR_BOILERPLATE = 2000


class CountsRecord(Record):
    settings: TokenSettings
    languages: list[str]
    part_digests: list[str]
    """Of the parts of the corpus that have been counted."""
    rules: str = ""
    """A hash of the code that made terms of texts."""

    def follows(self, settings: TokenSettings) -> bool:
        return (self.settings, self.rules) == (settings, _rules())


def count_terms(
    out: Path, corpus: TaskResult[CorpusRecord], settings: TokenSettings, previous: TaskResult[CountsRecord] | None
) -> CountsRecord:
    """Tokenise the new documents. Terms are numbered as they first appear, so that old counts stay valid."""
    previous = previous if previous and previous.record.follows(settings) else None
    tokeniser = Tokeniser(settings, previous.record.languages if previous else settings.languages)
    terms, done = pl.Series("term", [], pl.String), len(previous.record.part_digests) if previous else 0
    known = read_boilerplate(previous.path) if previous else []
    boilerplate = sorted({*known, *_new_boilerplate(corpus.path, done, tokeniser)})
    if previous and boilerplate == known:
        terms = read(previous / "terms.parquet")["term"]
        for stored in previous.path.glob("counts-*.npz"):
            link(stored, out / stored.name)
    else:
        done = 0
    for name, texts, is_bag in cleaned_stretches(corpus.path, done, boilerplate):
        counts, found = tokeniser.count(texts, is_bag, learning=True)
        terms = pl.concat([terms, found]).unique(maintain_order=True)
        counts = move_columns(counts, positions(found, terms), len(terms)).sorted_indices()
        save_npz(out / f"counts-{name}.npz", counts, compressed=False)
    terms.to_frame("term").write_parquet(out / "terms.parquet")
    pl.DataFrame({"text": boilerplate}, {"text": pl.String}).write_parquet(out / "boilerplate.parquet")
    digests = corpus.record.part_digests
    return CountsRecord(settings=settings, languages=tokeniser.languages, part_digests=digests, rules=_rules())


def cleaned_stretches(corpus: Path, done: int, boilerplate: list[str]) -> Iterator[tuple[str, pl.Series, bool]]:
    """Yield the texts of all parts but the first `done`, with a name that sorts, and whether they are bags of words."""
    size = pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum()
    for number, part in list(enumerate(parts(corpus)))[done:]:
        rows = scan(part).select("text", "counted", stretch=pl.struct("counted", size // _BYTES_AT_ONCE).rle_id())
        for place, stretch in enumerate(rows.collect().partition_by("stretch")):
            texts, is_bag = stretch["text"], stretch["counted"][0]
            yield f"{number:06}-{place:04}", texts if is_bag else cleaned(texts, boilerplate), is_bag


def cleaned(texts: pl.Series, boilerplate: list[str]) -> pl.Series:
    return without_boilerplate(own_words(texts), boilerplate)


def read_boilerplate(folder: Path) -> list[str]:
    """A folder from before boilerplate was looked for has no such file."""
    return [text for path in folder.glob("boilerplate.parquet") for text in read(path)["text"]]


def load_counts(counted: TaskResult[CountsRecord]) -> tuple[csr_array, pl.Series]:
    """Return one row of counts for each stored document, replaced ones included, and the terms."""
    terms = read(counted / "terms.parquet")["term"]
    stored = list(map(load_npz, sorted(counted.path.glob("counts-*.npz"))))
    for counts in stored:
        counts.resize((counts.shape[0], len(terms)))
    return vstack(stored, format="csr"), terms


def _new_boilerplate(corpus: Path, done: int, tokeniser: Tokeniser) -> list[str]:
    """Search a sample of the whole collection, and one of the parts that are new."""
    is_bag = [scan(part).select("counted").collect()["counted"] for part in parts(corpus)]
    rows, first_new = (~pl.concat(is_bag)).arg_true().to_numpy(), sum(map(len, is_bag[:done]))
    sample = [row for some in (rows, rows[rows >= first_new]) for row in evenly(some, _SEARCHED_FOR_BOILERPLATE)]
    return find_boilerplate(own_words(texts_at(corpus, sample)["text"]), tokeniser) if sample else []


def _rules() -> str:
    return logic_hash(
        *(f"documents/{name}.py" for name in ("cleaning", "boilerplate", "chunks", "languages", "tokens"))
    )
