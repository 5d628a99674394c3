"""Join the columns that the setting `by` keeps to the documents' themes."""

from pathlib import Path

import polars as pl

from topictrail.documents.corpus import KEPT_FILE, CorpusRecord
from topictrail.documents.fitted import DocumentThemesRecord
from topictrail.readers.documents import KEPT
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read
from topictrail.workspace.release import OWN_COLUMNS


def add_kept_columns(out: Path, corpus: TaskResult[CorpusRecord], fit: TaskResult[DocumentThemesRecord]) -> None:
    """Write `document_themes` with the kept columns. One that holds only plain numbers becomes numbers."""
    kept = read(corpus.path / KEPT_FILE)
    names = [name.removeprefix(KEPT) for name in kept.columns[1:]]
    columns = [_typed(kept[KEPT + name].replace("", None)).alias(_name(name, names)) for name in names]
    kept = pl.DataFrame([kept["id"].alias("document"), *columns])
    labels = read(fit / "document_themes.parquet").join(kept, on="document", how="left", maintain_order="left")
    labels.write_parquet(out / "document_themes.parquet")


def _name(name: str, names: list[str]) -> str:
    given = name
    while given in OWN_COLUMNS or (given != name and given in names):
        given += "_kept"
    return given


def _typed(values: pl.Series) -> pl.Series:
    """Codes stay text: those with a leading zero or very many digits, and versions such as 4.1 beside 4.10."""
    if values.str.contains(r"^-?(?:0|[1-9]\d{0,7})(?:,\d{1,2}|\.\d+(?:e-\d+)?)?$").all():
        numbers = values.str.replace(",", ".").cast(pl.Float64)
        if numbers.n_unique() == values.str.replace(r"\.0+$", "").n_unique():
            return numbers.cast(pl.Int64) if (numbers == numbers.round()).all() else numbers
    return values
