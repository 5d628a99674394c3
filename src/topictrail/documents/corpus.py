"""The documents that a workspace has been given, as a chain of parts: one for each run that brought any."""

from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from topictrail.errors import InputError
from topictrail.readers.documents import SCHEMA, read_documents
from topictrail.settings import TableSettings
from topictrail.workspace.atomic import link, read_json
from topictrail.workspace.batches import scan

_ROWS_IN_A_GROUP = 4096
"""Small, so that all cores share the writing and reading of one part."""


def collect_documents(
    out: Path, files: list[tuple[str, str, str]], settings: TableSettings, *, previous: Path | None
) -> dict[str, Any]:
    """`files` holds each file's path, name and signature. A known id with other text replaces its document."""
    before: dict[str, Any] = (
        read_json(previous / "facts.json")
        if previous
        else {"seen": {}, "dropped": {}, "parts": 0, "bags": [], "part_digests": [], "owners": {}}
    )
    seen = before["seen"] if before.get("settings") == settings.model_dump() else {}
    changed = {Path(path): name for path, name, signature in files if seen.get(path) != signature}
    bags = list(dict.fromkeys([*before["bags"], *(path.name for path in changed if path.name.startswith("docword."))]))
    # Each bag-of-words file counts its documents from 1, so all but the first put their name in front.
    changed |= {path: "" if path.name == bags[0] else f"{path.name}:" for path in changed if path.name in bags}
    rows = pl.concat([pl.DataFrame(schema=SCHEMA), *read_documents(changed, settings)])
    dropped = Counter(dict(rows["dropped"].drop_nulls().value_counts().rows()))
    if files and len(changed) == len(files) and (rows.is_empty() or dropped.total() > max(len(rows) / 2, 1)):
        cause = f"most rows are dropped ({dropped.most_common(1)[0][0]})" if dropped else "it holds no documents"
        raise InputError(f"{files[0][0]}: {cause}. It needs the columns id and text, or [columns] in a config.")

    rows = rows.filter(pl.col("dropped").is_null()).drop("dropped")
    rows = rows.with_columns(
        digest=pl.Series([*map(xxh3_64_intdigest, rows["text"].cast(pl.Binary).to_list())], dtype=pl.UInt64)
    )
    known = current(previous, "id", "digest", "time") if previous else rows.clear().select("id", "digest", "time")
    rows, owners = _with_own_ids(rows, known, before["owners"])
    read = len(rows)
    rows = (
        rows.join(_overruled(previous), on=["id", "digest", "table"], how="anti", maintain_order="left")
        if previous
        else rows
    )
    new = rows.unique("id", keep="last", maintain_order=True)
    new = new.join(known, on=["id", "digest", "time"], how="anti", nulls_equal=True, maintain_order="left")
    new = new.with_columns(replaces=pl.col("id").is_in(known["id"].implode()))
    replaced = int(new["replaces"].sum()) + rows.n_unique(["id", "digest"]) - rows["id"].n_unique()
    dropped += Counter({"replaced": replaced, "repeated": read - len(new) + int(new["replaces"].sum()) - replaced})

    for part in parts(previous) if previous else ():
        link(part, out / part.name)
    if len(new):
        new.write_parquet(
            out / f"part-{before['parts']:06}.parquet",
            compression="lz4",
            statistics=False,
            row_group_size=_ROWS_IN_A_GROUP,
        )
    if not parts(out):
        raise InputError(
            f"{files[0][0] if files else 'The input'}: it holds no usable document ({', '.join(dropped)})."
        )
    return {
        "settings": settings.model_dump(),
        "seen": {path: signature for path, _, signature in files}
        | {p: s for p, s in seen.items() if Path(p) not in changed},
        "bags": bags,
        "owners": owners,
        "part_digests": before["part_digests"]
        + [xxh3_64_hexdigest(part.read_bytes()) for part in parts(out)[before["parts"] :]],
        "parts": len(parts(out)),
        "documents": len(known) + len(new) - int(new["replaces"].sum()),
        "dropped": dropped + Counter(before["dropped"]),
    }


def _with_own_ids(
    rows: pl.DataFrame, known: pl.DataFrame, owners: dict[str, str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """A text file keeps the id it first had. Another file of that name and other text gets its folders in front."""
    from_files = rows.with_row_index().drop_nulls("file").select("index", "file", "id", "digest")
    if from_files.is_empty():
        return rows.drop("file"), owners
    owners, texts = dict(owners), dict(known.select("id", "digest").iter_rows())
    for _, file, name, digest in from_files.iter_rows():
        if file not in owners:
            folders = Path(file).parts[: -len(Path(name).parts)]
            longer = ("/".join([*folders[start:], name]) for start in range(len(folders), -1, -1))
            owners[file] = next((id for id in longer if texts.setdefault(id, digest) == digest), file)
    ids = rows["id"].scatter(from_files["index"], [owners[file] for file in from_files["file"]])
    return rows.with_columns(ids).drop("file"), owners


def _overruled(corpus: Path) -> pl.DataFrame:
    """Versions that another table has replaced. Their own table, touched or added to, must not bring them back."""
    stored = scan(parts(corpus)).select("id", "digest", "table").filter(pl.col("id").is_duplicated()).collect()
    return stored.filter(pl.col("table") != pl.col("table").last().over("id"))


def parts(corpus: Path) -> list[Path]:
    return sorted(corpus.glob("part-*.parquet"))


def current(corpus: Path, *columns: str) -> pl.DataFrame:
    """The last version of each document, with its `row` among all that were stored."""
    stored = scan(parts(corpus), row_index_name="row").select("row", *columns).collect()
    return stored.filter(pl.col("id").is_last_distinct())
