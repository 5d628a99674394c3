"""The documents that a workspace has been given, as a chain of parts: one for each run that brought any."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from topictrail.errors import InputError
from topictrail.readers.documents import SCHEMA, document_rows
from topictrail.settings import TableSettings
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import scan
from topictrail.workspace.folder import ForgottenIds
from topictrail.workspace.records import Record

DOCUMENT = "document:"
"""Stands before the id of a forgotten document."""
TEXT_FILE = "text file:"
"""Stands before the path, id and digest of one that was a text file, since another file may have its name."""
_ROWS_IN_A_GROUP = 4096
"""Small, so that all cores share the writing and reading of one part."""


class DocumentFile(NamedTuple):
    path: str
    name: str
    """The id of its document, or the stem of its documents' ids."""
    signature: str


class CorpusRecord(Record):
    settings: TableSettings = TableSettings()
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

    def unread(self, files: list[DocumentFile], settings: TableSettings) -> list[DocumentFile]:
        return [file for file in files if self.settings != settings or self.seen.get(file.path) != file.signature]


def without_forgotten_files(files: list[DocumentFile], forgotten: ForgottenIds) -> list[DocumentFile]:
    """Leave out the files that were erased, and those whose names were forgotten before any file had them."""
    names, paths = [file.name for file in files], [file.path for file in files]
    gone = {*forgotten.among(names, DOCUMENT)} - {*forgotten.among(names, TEXT_FILE)}
    gone |= {*forgotten.among(paths, TEXT_FILE)}
    return [file for file in files if gone.isdisjoint([file.name, file.path])]


def read_documents(
    out: Path,
    files: list[DocumentFile],
    settings: TableSettings,
    earlier: TaskResult[CorpusRecord] | None,
    forgotten: ForgottenIds,
) -> CorpusRecord:
    """Add the documents that the workspace has not seen. A known id with other text replaces its document."""
    before, previous = (earlier.record, earlier.path) if earlier else (CorpusRecord(), None)
    changed = {Path(file.path): file.name for file in before.unread(files, settings)}
    bags = list(dict.fromkeys([*before.bags, *(path.name for path in changed if path.name.startswith("docword."))]))
    # Each bag-of-words file counts its documents from 1, so all but the first put their name in front.
    changed |= {path: "" if path.name == bags[0] else f"{path.name}:" for path in changed if path.name in bags}
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), *document_rows(changed, settings)])
    dropped = Counter(dict(rows["dropped"].drop_nulls().value_counts().rows()))
    if files and len(changed) == len(files) and (rows.is_empty() or dropped.total() > max(len(rows) / 2, 1)):
        cause = f"most rows are dropped ({dropped.most_common(1)[0][0]})" if dropped else "it holds no documents"
        raise InputError(f"{files[0].path}: {cause}. It needs the columns id and text, or [columns] in a config.")

    rows = rows.filter(pl.col("dropped").is_null()).drop("dropped")
    digests = [*map(xxh3_64_intdigest, rows["text"].cast(pl.Binary).to_list())]
    rows = rows.with_columns(digest=pl.Series(digests, dtype=pl.UInt64))
    known = current(previous, "id", "digest", "time") if previous else rows.clear().select("id", "digest", "time")
    digests_of_files = rows.drop_nulls("file")["digest"].cast(pl.String)
    is_copy = pl.col("file").is_not_null() & pl.col("digest").cast(pl.String).is_in(
        forgotten.among(digests_of_files, TEXT_FILE)
    )
    copies, rows = rows.filter(is_copy)["file"], rows.filter(~is_copy)
    rows, owners = _with_own_ids(rows, known, before.owners, forgotten)
    skipped = forgotten.among(rows["id"].unique(), DOCUMENT)
    dropped += Counter(forgotten=len(copies) + int(rows["id"].is_in(skipped).sum()))
    rows = rows.filter(~pl.col("id").is_in(skipped))
    read = len(rows)
    if previous:
        rows = rows.join(_superseded(previous), on=["id", "digest", "table"], how="anti", maintain_order="left")
    new = rows.unique("id", keep="last", maintain_order=True)
    new = new.join(known, on=["id", "digest", "time"], how="anti", nulls_equal=True, maintain_order="left")
    new = new.with_columns(replaces=pl.col("id").is_in(known["id"].implode()))
    replaced = int(new["replaces"].sum()) + rows.n_unique(["id", "digest"]) - rows["id"].n_unique()
    dropped += Counter({"replaced": replaced, "repeated": read - len(new) + int(new["replaces"].sum()) - replaced})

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
        seen=(before.seen if before.settings == settings else {})
        | {file.path: file.signature for file in files if file.path not in copies},
        bags=bags,
        owners={path: id for path, id in owners.items() if id not in skipped},
        erased=before.erased,
        part_digests=before.part_digests + [xxh3_64_hexdigest(part.read_bytes()) for part in parts(out)[stored:]],
        documents=len(known) + len(new) - int(new["replaces"].sum()),
        rows=before.rows + len(new),
        dropped=dropped + Counter(before.dropped),
    )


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


def current(corpus: Path, *columns: str) -> pl.DataFrame:
    """Return the last version of each document, with its `row` among all that were stored."""
    stored = scan(parts(corpus), row_index_name="row").select("row", *columns).collect()
    return stored.filter(pl.col("id").is_last_distinct(), pl.col("id").is_not_null())
