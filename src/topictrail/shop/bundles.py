"""Read many small logs as one, since a file that is read alone costs as much as ten thousand rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh3_128_hexdigest

from topictrail.readers.files import BLOCK_BYTES, BLOCK_LINES, Block, chunks, decoded
from topictrail.readers.logs.formats import LogFormat
from topictrail.readers.logs.recognition import own_format, recognise
from topictrail.readers.logs.requests import log_rows
from topictrail.readers.paths import signature, size
from topictrail.readers.sources import is_side_file
from topictrail.settings import ReadSettings, ShopSettings
from topictrail.shop.parsing import InputFile, ReadResult, is_stored, read_files, readable, reader_hash, store_batch
from topictrail.workspace.cache import hash_of
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Member, SeenFile, Source, Store

_SMALL_BYTES = 512 * 1024
_LEAST_FILES, _MOST_FILES = 50, 2000
_SAME_REQUEST = ("time", "address", "forwarded", "user", "cookies", "agent", "method", "url", "status")


class _Text(NamedTuple):
    file: InputFile
    seen: SeenFile
    text: str


def in_bundles(files: list[InputFile], store: Store) -> tuple[list[InputFile], list[list[InputFile]]]:
    """Return the files to read alone, and bundles of the small ones, if those are many and have not just grown."""

    def is_small(file: InputFile) -> bool:
        stamp = store.seen.get(str(file.location), [signature(file.location)])[0]
        is_unchanged_or_new = file.role == "events" and stamp == signature(file.location)
        return is_unchanged_or_new and size(file.location) <= _SMALL_BYTES and not is_side_file(file.path)

    small = dict.fromkeys(filter(is_small, files))
    if len(small) < _LEAST_FILES:
        return files, []
    bundles = [list(small)[start : start + _MOST_FILES] for start in range(0, len(small), _MOST_FILES)]
    return [file for file in files if file not in small], bundles


def read_alone(files: list[InputFile], workspace: Workspace, store: Store, settings: ShopSettings) -> list[ReadResult]:
    with readable(files, workspace) as ready:
        return [read_files(file, workspace, store, settings) for file in ready]


def read_bundle(files: list[InputFile], workspace: Workspace, store: Store, settings: ShopSettings) -> list[ReadResult]:
    """Read the logs that share a format together, a block's worth at a time. What is no log is read alone."""
    with readable(files, workspace) as ready:
        return _read_together(ready, workspace, store, settings)


def _read_together(
    files: list[InputFile], workspace: Workspace, store: Store, settings: ShopSettings
) -> list[ReadResult]:
    results, alone = list[ReadResult](), list[InputFile]()
    for waiting in _blockfuls(files, store, settings, results, alone):
        if settings.log_format and waiting:
            # Those in the user's format go first, since they may fit a plainer one too.
            own = {each.file for each in _fitting(waiting, own_format(settings.log_format), settings)}
            waiting.sort(key=lambda each: each.file not in own)
        while waiting:
            format = recognise(waiting[0].text, settings.log_format)
            fitting = _fitting(waiting, format, settings) if format else []
            if format and waiting[0] in fitting:
                results += _store(fitting, format, workspace, settings)
            else:  # Its like are tables too, and trying each would only double the work.
                fitting = [each for each in waiting if each.file.path.suffixes == waiting[0].file.path.suffixes]
                fitting = fitting if waiting[0].text.strip() and not format else waiting[:1]
                alone += [each.file for each in fitting]
            done = {each.file for each in fitting}
            waiting = [each for each in waiting if each.file not in done]
    return results + [read_files(file, workspace, store, settings) for file in alone]


def _blockfuls(
    files: list[InputFile], store: Store, settings: ShopSettings, stored: list[ReadResult], large: list[InputFile]
) -> Iterator[list[_Text]]:
    """Yield the texts of the files. Those that are `stored` already, or `large` once unpacked, go to those lists."""
    known, reader, digests = store.by_digest(), reader_hash(settings), set[str]()
    texts, length, lines = list[_Text](), 0, 0
    for file in files:
        stamp, content = signature(file.location), b"".join(chunks(file.path, 16 * _SMALL_BYTES, _SMALL_BYTES))
        seen = SeenFile(stamp, xxh3_128_hexdigest(content))
        if len(content) == 16 * _SMALL_BYTES or content.count(b"\n") > BLOCK_LINES:
            large.append(file)
        elif seen.digest in digests or (
            seen.digest in known and is_stored(file, seen.digest, known[seen.digest], reader)
        ):
            stored.append(ReadResult(file.location, seen, None))
        else:
            digests.add(seen.digest)
            text = "".join(decoded(file.path, [content], settings.encoding, "replace"))
            texts.append(_Text(file, seen, text.removesuffix("\n") + "\n"))
            length, lines = length + len(text), lines + text.count("\n")
        if length > BLOCK_BYTES or lines > BLOCK_LINES:
            yield texts
            texts, length, lines = [], 0, 0
    yield texts


def _rows(texts: list[_Text], format: LogFormat, settings: ReadSettings) -> tuple[pl.DataFrame, np.ndarray]:
    """Parse texts as one. Returns the rows, each with the position of its `member`, and each text's first line."""
    first_lines = np.cumsum([1, *(each.text.count("\n") for each in texts[:-1])])
    rows = log_rows(Block("".join(each.text for each in texts), 1), format, settings)
    return rows.with_columns(member=np.searchsorted(first_lines, rows["line"].to_numpy(), "right") - 1), first_lines


def _fitting(texts: list[_Text], format: LogFormat, settings: ReadSettings) -> list[_Text]:
    """Return the texts whose first lines mostly fit a format."""
    heads = [each._replace(text="\n".join(each.text.split("\n", 8)[:8]) + "\n") for each in texts]
    fits = _rows(heads, format, settings)[0].group_by("member").agg(pl.col("time").is_not_null().mean())
    return [texts[member] for member in fits.filter(pl.col("time") > 0.5)["member"].sort()]


def _store(texts: list[_Text], format: LogFormat, workspace: Workspace, settings: ShopSettings) -> list[ReadResult]:
    rows, first_lines = _rows(texts, format, settings)
    # As between any files, a request counts as often as the one that has it most.
    request = [*_SAME_REQUEST, *(name for name in rows.columns if name.startswith("cookie_")), "extra"]
    copy = pl.int_range(pl.len()).over(*request, "member")
    is_repeat = pl.col("time").is_not_null() & ~pl.struct(*request, copy.alias("copy")).is_first_distinct()
    rows = rows.with_columns(pl.coalesce("dropped", pl.when(is_repeat).then(pl.lit("repeated"))))
    digest, reader = hash_of([each.seen.digest for each in texts]), reader_hash(settings)
    source = Source(
        name=f"{texts[0].file.location} and {len(texts) - 1:,} more",
        role="events",
        format=format.name,
        is_log=True,
        digest=digest,
        length=sum(len(each.text) for each in texts),
        reader_hash=reader,
        settings=settings.part(ReadSettings),
        batches=[store_batch(workspace, hash_of([reader, digest]), rows.clone, "events", settings)],
        modified=int(texts[-1].file.path.stat().st_mtime),
        members=[
            Member(str(each.file.location), each.seen.digest, int(line))
            for each, line in zip(texts, first_lines, strict=True)
        ],
    )
    return [ReadResult(each.file.location, each.seen, None if place else source) for place, each in enumerate(texts)]
