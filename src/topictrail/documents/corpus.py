"""The documents that a workspace has been given, as a chain of parts: one for each run that brought any."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_hexdigest

from topictrail.documents.replacements import refuse_unrelated, sample_of_replacements
from topictrail.errors import InputError
from topictrail.events.identity import stable_hash
from topictrail.readers.documents import KEPT, SCHEMA, document_rows
from topictrail.readers.paths import signature, still_there
from topictrail.readers.remote import Location
from topictrail.settings import DocumentTableSettings, TableSettings
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import read, scan
from topictrail.workspace.folder import ForgottenIds
from topictrail.workspace.records import Record

DOCUMENT = "document:"
"""Stands before the id of a forgotten document."""
TEXT_FILE = "text file:"
"""Stands before the path, id and digest of one that was a text file, since another file may have its name."""
KEPT_FILE = "kept_columns.parquet"
_ROWS_IN_A_GROUP = 4096
"""Small, so that all cores share the writing and reading of one part."""


class DocumentFile(NamedTuple):
    location: Location
    name: str
    """The id of its document, or the stem of its documents' ids."""
    signature: str

    @property
    def path(self) -> str:
        return str(self.location)


class CorpusRecord(Record):
    settings: DocumentTableSettings = DocumentTableSettings()
    seen: dict[str, str] = {}
    """The signature of each path, as it was read under these settings."""
    bags: list[str] = []
    """The names of bag-of-words files, in the order of their arrival."""
    owners: dict[str, str] = {}
    """The id that each text file was given."""
    part_digests: list[str] = []
    documents: int = 0
    rows: int = 0
    """All that are stored, replaced ones included."""
    erased: int = 0
    """Rows of forgotten documents, which are blank."""
    dropped: dict[str, int] = {}

    @property
    def replaced(self) -> int:
        return self.rows - self.erased - self.documents

    def unchanged_tables(self) -> list[DocumentFile]:
        """Return the tables that are still as they were read, and can be read again for another column."""
        tables = still_there(path for path in self.seen if path not in self.owners and Path(path).name not in self.bags)
        files = (DocumentFile(table, table.name, signature(table)) for table in tables.values())
        return [file for file in files if self.seen[file.path] == file.signature]

    def unread(self, files: list[DocumentFile], settings: DocumentTableSettings) -> list[DocumentFile]:
        is_other_reading = self.settings.part(TableSettings) != settings.part(TableSettings)
        return [file for file in files if is_other_reading or self.seen.get(file.path) != file.signature]


def without_forgotten_files(files: list[DocumentFile], forgotten: ForgottenIds) -> list[DocumentFile]:
    """Leave out the files that were erased, and those whose names were forgotten before any file had them."""
    names, paths = [file.name for file in files], [file.path for file in files]
    gone = {*forgotten.among(names, DOCUMENT)} - {*forgotten.among(names, TEXT_FILE)}
    gone |= {*forgotten.among(paths, TEXT_FILE)}
    return [file for file in files if gone.isdisjoint([file.name, file.path])]


def read_documents(
    out: Path,
    files: list[DocumentFile],
    settings: DocumentTableSettings,
    earlier: TaskResult[CorpusRecord] | None,
    forgotten: ForgottenIds,
    force: bool = False,
) -> CorpusRecord:
    """Add the documents that the workspace has not seen. A known id with other text replaces its document."""
    before, previous = (earlier.record, earlier.path) if earlier else (CorpusRecord(), None)
    changed = {file.location: file.name for file in before.unread(files, settings)}
    # Tables that are read again only for another column bring no rows.
    unchanged = (
        {file.location: file.name for file in before.unchanged_tables()} if before.settings.by != settings.by else {}
    )
    again = pl.concat([pl.DataFrame(schema=SCHEMA), *document_rows(unchanged, settings, out.parent)], how="diagonal")
    bags = list(dict.fromkeys([*before.bags, *(path.name for path in changed if path.name.startswith("docword."))]))
    # Each bag-of-words file counts its documents from 1, so all but the first put their name in front.
    changed |= {path: "" if path.name == bags[0] else f"{path.name}:" for path in changed if path.name in bags}
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), *document_rows(changed, settings, out.parent)], how="diagonal")
    dropped = Counter(dict(rows["dropped"].drop_nulls().value_counts().rows()))
    if files and len(changed) == len(files) and (rows.is_empty() or dropped.total() > max(len(rows) / 2, 1)):
        cause = f"most rows are dropped ({dropped.most_common(1)[0][0]})" if dropped else "it holds no documents"
        raise InputError(f"{files[0].path}: {cause}. It needs the columns id and text, or their names in `columns`.")

    rows = _with_digests(rows.filter(pl.col("dropped").is_null()).drop("dropped"))
    known = (
        current(previous, "id", "digest", "time")
        if previous
        else rows.clear().with_row_index("row").select("row", "id", "digest", "time")
    )
    digests_of_files = rows.drop_nulls("file")["digest"].cast(pl.String)
    is_copy = pl.col("file").is_not_null() & pl.col("digest").cast(pl.String).is_in(
        forgotten.among(digests_of_files, TEXT_FILE)
    )
    copies, rows = rows.filter(is_copy)["file"], rows.filter(~is_copy)
    rows, owners = _with_own_ids(rows, known, before.owners, forgotten)
    skipped = forgotten.among(rows["id"].unique(), DOCUMENT)
    dropped += Counter(forgotten=len(copies) + int(rows["id"].is_in(skipped).sum()))
    rows = rows.filter(~pl.col("id").is_in(skipped))
    count = len(rows)
    if previous:
        rows = rows.join(_superseded(previous), on=["id", "digest", "table"], how="anti", maintain_order="left")
    new = rows.unique("id", keep="last", maintain_order=True)
    again = _with_digests(again).join(known, on=["id", "digest"], how="semi", maintain_order="left")
    _write_kept_columns(out, pl.concat([again, new], how="diagonal"), previous, settings.by)
    new = new.drop(pl.selectors.starts_with(KEPT))
    new = new.join(known, on=["id", "digest", "time"], how="anti", nulls_equal=True, maintain_order="left")
    new = new.with_columns(replaces=pl.col("id").is_in(known["id"].implode()))
    if not force:
        _check_replacements(new, rows, known, previous)
    replaced = int(new["replaces"].sum()) + rows.n_unique(["id", "digest"]) - rows["id"].n_unique()
    dropped += Counter({"replaced": replaced, "repeated": count - len(new) + int(new["replaces"].sum()) - replaced})

    stored = len(before.part_digests)
    for part in parts(previous) if previous else ():
        link(part, out / part.name)
    if len(new):
        part = out / f"part-{stored:06}.parquet"
        new.write_parquet(part, compression="lz4", statistics=False, row_group_size=_ROWS_IN_A_GROUP)
    if not parts(out):
        where = files[0].path if files else "The input"
        raise InputError(f"{where}: it holds no usable document ({', '.join(dropped)}).")
    return CorpusRecord(
        settings=settings,
        seen=(before.seen if before.settings.part(TableSettings) == settings.part(TableSettings) else {})
        | {file.path: file.signature for file in files if file.path not in copies},
        bags=bags,
        owners={path: id for path, id in owners.items() if id not in skipped},
        erased=before.erased,
        part_digests=before.part_digests + [xxh3_64_hexdigest(part.read_bytes()) for part in parts(out)[stored:]],
        documents=len(known) + len(new) - int(new["replaces"].sum()),
        rows=before.rows + len(new),
        dropped=dropped + Counter(before.dropped),
    )


def _with_digests(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(digest=stable_hash(rows["text"]))


def _write_kept_columns(out: Path, rows: pl.DataFrame, previous: Path | None, names: list[str]) -> None:
    """Store each id's latest values of the columns that are kept. A table without one leaves its values as they are."""
    columns = [KEPT + name for name in names]
    stored = [read(path) for path in previous.glob(KEPT_FILE)] if previous else []
    values = pl.concat([*stored, rows.select("id", pl.selectors.starts_with(KEPT))], how="diagonal")
    if missing := [name for name in names if KEPT + name not in values]:
        raise InputError(f"`by`: no table has a column {missing[0]!r}. Check its name, and give the tables as input.")
    if columns:
        latest = values.group_by("id", maintain_order=True).agg(
            pl.col(column).drop_nulls().last() for column in columns
        )
        latest.write_parquet(out / KEPT_FILE)


def _check_replacements(new: pl.DataFrame, rows: pl.DataFrame, known: pl.DataFrame, previous: Path | None) -> None:
    """Compare the `new` texts with those that they replace: stored ones, or earlier `rows` of the same input."""
    differs = pl.col("digest") != pl.col("digest_right")
    earlier = new.join(rows.select("id", "digest", old_text="text"), on="id", maintain_order="left").filter(differs)
    refuse_unrelated(sample_of_replacements(earlier), len(earlier))
    if previous:
        stored = new.join(known, on="id", maintain_order="left").filter(differs, pl.col("digest_right") != 0)
        sample = sample_of_replacements(stored)
        old = texts_at(previous, sample["row"]).rename({"text": "old_text"})
        refuse_unrelated(sample.join(old, on="row", maintain_order="left"), len(stored))


def _with_own_ids(
    rows: pl.DataFrame, known: pl.DataFrame, owners: dict[str, str], forgotten: ForgottenIds
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Give each text file the id that it first had. Another text of that name gets its folders in front."""
    from_files = rows.with_row_index().drop_nulls("file").select("index", "file", "id", "digest")
    if from_files.is_empty():
        return rows.drop("file"), owners
    owners, texts = dict(owners), dict(known.select("id", "digest").iter_rows())
    for _, file, name, digest in from_files.iter_rows():
        if file not in owners:
            folders = Path(file).parts[: -len(Path(name).parts)]
            longer = ("/".join([*folders[start:], name]) for start in range(len(folders), -1, -1))
            free = (id for id in longer if not forgotten.among([id], TEXT_FILE))
            owners[file] = next((id for id in free if texts.setdefault(id, digest) == digest), file)
    ids = rows["id"].scatter(from_files["index"], [owners[file] for file in from_files["file"]])
    return rows.with_columns(ids).drop("file"), owners


def _superseded(corpus: Path) -> pl.DataFrame:
    """Return the versions that another table has replaced. Reading their own table again must not bring them back."""
    stored = scan(parts(corpus)).select("id", "digest", "table").filter(pl.col("id").is_duplicated()).collect()
    return stored.filter(pl.col("table") != pl.col("table").last().over("id"))


def parts(corpus: Path) -> list[Path]:
    return sorted(corpus.glob("part-*.parquet"))


def current(corpus: Path, *columns: str, rows: int | None = None) -> pl.DataFrame:
    """Return the last version of each document, with its `row` among all that were stored, or the first `rows`."""
    stored = scan(parts(corpus), row_index_name="row").slice(0, rows).select("row", *columns).collect()
    return stored.filter(pl.col("id").is_last_distinct(), pl.col("id").is_not_null())


def texts_at(corpus: Path, rows: Iterable[int]) -> pl.DataFrame:
    """Return the `row` and `text` of some stored rows, each once and in order."""
    wanted = pl.Series(list(rows), dtype=pl.UInt32).implode()
    return scan(parts(corpus), row_index_name="row").filter(pl.col("row").is_in(wanted)).select("row", "text").collect()
