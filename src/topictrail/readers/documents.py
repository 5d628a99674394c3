"""Documents from tables, text files and UCI bag-of-words files."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from topictrail import limits
from topictrail.errors import InputError
from topictrail.readers.files import chunks, decoded, whole
from topictrail.readers.remote import Location, on_disk
from topictrail.readers.tables.columns import DOCUMENTS, Layout, simplified
from topictrail.readers.tables.rows import TOTAL, refuse_rounded
from topictrail.readers.tables.table import open_table
from topictrail.readers.times import TIME
from topictrail.settings import DocumentTableSettings

SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "time": TIME,
        "text": pl.String(),
        "counted": pl.Boolean(),
        "file": pl.String(),
        "table": pl.String(),
        "dropped": pl.String(),
    }
)
"""`counted` marks a bag of words, whose terms are taken as they are. The path is in `file` or `table`."""
KEPT = "by:"
"""Stands before the name of each further column that the setting `by` keeps."""
_TEXT_FILE = re.compile(r"\.(?:txt|text|md|rst)(?:\.(?:gz|bz2|zst|xz))?$", re.IGNORECASE)
_MOST_TOKENS = 500_000_000


def document_rows(
    files: dict[Location, str], settings: DocumentTableSettings, within: Path | None = None
) -> Iterator[pl.DataFrame]:
    """Yield rows of `SCHEMA`, with any kept columns.

    `files` gives each file the name that is its id, or the stem of its documents' ids. Remote ones are
    downloaded `within` a folder.
    """
    with on_disk(files, within) as paths:
        origins = {str(path): str(file) for path, file in zip(paths, files, strict=True) if path != file}
        for rows in _rows(dict(zip(paths, files.values(), strict=True)), settings):
            yield rows.with_columns(pl.col("file", "table").replace(origins))


def _rows(files: dict[Path, str], settings: DocumentTableSettings) -> Iterator[pl.DataFrame]:
    texts = []
    for path, name in files.items():
        if path.name.startswith("docword."):
            yield _checked(_bag_of_words(path, name, settings))
        elif not _TEXT_FILE.search(path.name) or _has_header(path, settings):
            yield from _table(path, settings)
        elif not (path.name.startswith(("vocab.", "labels.")) and any(path.parent.glob("docword.*"))):
            content = b"".join(chunks(path, limits.DOCUMENT_BYTES + 1, limits.DOCUMENT_BYTES + 1))
            errors = "replace" if len(content) > limits.DOCUMENT_BYTES else "strict"
            texts.append((name, str(path), "".join(decoded(path, [content], settings.encoding, errors))))
    if texts:
        yield _checked(pl.DataFrame(texts, ["id", "file", "text"], orient="row"))


def layout(settings: DocumentTableSettings) -> Layout:
    return replace(DOCUMENTS, names={**DOCUMENTS.names, **{KEPT + name: simplified(name) for name in settings.by}})


def _has_header(path: Path, settings: DocumentTableSettings) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    first = "".join(decoded(path, chunks(path, 1024, 1024), settings.encoding, "replace")).partition("\n")[0]
    return not DOCUMENTS.missing(DOCUMENTS.find(re.split("[\t,;]", first), settings.columns))


def _table(path: Path, settings: DocumentTableSettings) -> Iterator[pl.DataFrame]:
    table = open_table(path, layout(settings), settings)
    with_times = table.time_reader(settings)
    for batch in map(_with_totals_marked, table.batches()):
        refuse_rounded(table, batch)
        timed = with_times(batch)
        if "time" in batch:
            wrong = batch.filter(batch["time"].is_not_null() & timed["time"].is_null(), pl.col("dropped").is_null())
            for line, written in wrong.select("line", "time").head(1).rows():
                raise InputError(f"{path}, line {line}: {str(written)[:40]!r} is not a time. Correct it, or blank it.")
        # A blank clears a stored value, which a table without the column leaves alone.
        yield _checked(timed.with_columns(pl.selectors.starts_with(KEPT).fill_null(""), table=pl.lit(str(path))))


def _with_totals_marked(rows: pl.DataFrame) -> pl.DataFrame:
    is_total = pl.col("id").str.contains(rf"{TOTAL}s?:?$") & pl.col("text").fill_null("").str.contains(r"^[\d\s.,]*$")
    return rows.with_columns(pl.coalesce("dropped", pl.when(is_total).then(pl.lit("row of totals"))))


def _bag_of_words(path: Path, name: str, settings: DocumentTableSettings) -> pl.DataFrame:
    vocabularies = sorted(path.parent.glob(f"vocab.{path.name.split('.')[1]}.txt*"))
    if not vocabularies:
        raise InputError(f"{path}: its vocabulary, vocab.{path.name.split('.')[1]}.txt, must be in the same folder.")
    words = pl.Series("".join(decoded(path, [whole(vocabularies[0])], settings.encoding)).splitlines())
    content = io.BytesIO("".join(decoded(path, [whole(path)], settings.encoding)).encode())
    try:
        documents, _, pairs = (int(content.readline()) for _ in range(3))
        schema = dict.fromkeys(["document", "word", "count"], pl.UInt32)
        counts = pl.read_csv(content.read(), has_header=False, separator=" ", schema=schema).drop_nulls()
        fits = counts["document"].is_between(1, documents).all() and counts["word"].is_between(1, len(words)).all()
        if len(counts) != pairs or not fits or counts["count"].cast(pl.Int64).sum() + documents > _MOST_TOKENS:
            raise ValueError("its counts disagree with its header or vocabulary, or pass 500 million")
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path}: not a whole UCI bag-of-words file ({str(error).splitlines()[0]}).") from None
    terms = words.str.strip_chars().str.replace_all(" ", "_").gather(counts["word"] - 1)
    repeated = counts.with_columns(text=pl.lit(terms).repeat_by("count").list.join(" "))
    texts = repeated.group_by("document").agg(pl.col("text").str.join(" "))
    numbers = pl.DataFrame({"document": pl.int_range(1, documents + 1, dtype=pl.UInt32, eager=True)})
    rows = numbers.join(texts, on="document", how="left", maintain_order="left")
    return rows.select(id=name + pl.col("document").cast(pl.String), text="text", counted=True)


def _checked(rows: pl.DataFrame) -> pl.DataFrame:
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), rows], how="diagonal")
    too_long = pl.col("text").str.len_bytes() > limits.DOCUMENT_BYTES
    unusable = pl.when(pl.col("id").is_null()).then(pl.lit("no id")).when(too_long).then(pl.lit("document too long"))
    reason = pl.when(pl.col("id").is_null() & pl.col("text").is_null()).then(pl.lit("unparsed")).otherwise(unusable)
    text = pl.col("text").fill_null("").str.strip_chars()
    if rows["text"].str.contains("\r", literal=True).any():
        text = text.str.replace_all("\r\n", "\n", literal=True)
    return rows.with_columns(text, pl.col("counted").fill_null(False), pl.coalesce("dropped", reason)).select(
        *SCHEMA, pl.selectors.starts_with(KEPT)
    )
