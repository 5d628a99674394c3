"""Describe input before anything is run on it, and propose a config."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from topictrail.errors import InputError
from topictrail.readers.events import KINDS
from topictrail.readers.files import chunks
from topictrail.readers.spellings import TIME
from topictrail.readers.tables import scan_parquet, sniff
from topictrail.settings import ShopSettings
from topictrail.shop.pages import page_matrix, read_pages, read_terms
from topictrail.shop.scratch import Scratch, scratch_sessions
from topictrail.shop.summary import identity_notes
from topictrail.shop.visits import Visits
from topictrail.workspace.batches import dropped_rows, read, scan
from topictrail.workspace.store import facts, ledger

_SAMPLED_FILES = 6
_SAMPLED_BYTES = 48 * 1024**2
_SAMPLED_ROWS = 300_000
_LIKELY = {
    "purchase_url": (
        r"thank[-_]?(?:s|you)|order[-_/]?(?:complete|confirm|receiv|success|placed)|checkout/(?:\w+/)?"
        r"(?:complete|success|confirm|finish)|receipt|danke|merci"
    ),
    "cart_url": r"add[-_]?to[-_]?(?:cart|basket|bag)|(?:cart|basket|bag|warenkorb|panier)/add",
    "search_url": r"search|suche|recherche|[?&]q=",
}


def whole_ledger(scratch: Scratch) -> dict[str, Any]:
    return ledger(scratch.store.sources, scratch.dropped_later)


def kept_events(scratch: Scratch) -> pl.DataFrame:
    schema = pl.Schema(
        {
            "visitor": pl.String(),
            "time": TIME,
            "event": pl.String(),
            "url": pl.String(),
            "activities": pl.List(pl.String),
        }
    )
    if not scratch.partitions:
        return pl.DataFrame(schema=schema)
    matrix, terms = page_matrix(scratch.pages), read_terms(scratch.pages)["term"]
    rows = pl.DataFrame(
        {
            "page": np.repeat(np.arange(matrix.shape[0], dtype=np.uint32), np.diff(matrix.indptr)),
            "activities": terms.gather(matrix.indices),
        }
    )
    pages = read_pages(scratch.pages, "page", "url").join(
        rows.group_by("page").agg("activities"), on="page", how="left", maintain_order="left"
    )
    parts = []
    for partition in scratch.partitions:
        visits, visitors = Visits.load(partition), read(partition / "visitors.parquet")["visitor"]
        parts.append(
            pages[visits.page].select(
                visitor=visitors.gather(np.repeat(np.arange(len(visitors)), np.diff(visits.visitor_starts))),
                time=pl.Series(visits.time).cast(TIME),
                event=KINDS.categories.gather(visits.kind),
                url="url",
                activities=pl.when(pl.Series(visits.evidence)).then("activities").fill_null([]),
            )
        )
    return pl.concat(parts).sort("time", maintain_order=True)


def all_dropped(scratch: Scratch) -> pl.DataFrame:
    none = pl.LazyFrame(schema={"file": pl.String, "line": pl.UInt32, "reason": pl.String})
    return dropped_rows(
        scratch.workspace.store,
        scratch.store,
        [none, *(scan(part / "dropped.parquet") for part in scratch.partitions)],
    )


@contextmanager
def sampled(files: list[Path], settings: ShopSettings) -> Iterator[tuple[Scratch, bool]]:
    """The start of a few of the files, and whether that is all there is."""
    chosen = [files[place] for place in np.unique(np.linspace(0, len(files) - 1, _SAMPLED_FILES).round().astype(int))]
    with tempfile.TemporaryDirectory(prefix="topictrail-") as folder:
        heads = {
            _head(path, Path(folder, f"{place}-{path.name}"), len(chosen), settings): path
            for place, path in enumerate(chosen)
        }
        try:
            with scratch_sessions(list(heads), settings, strict=False) as scratch:
                yield scratch, list(heads) == files
        except InputError as error:
            message = str(error)
            for head, path in heads.items():
                message = message.replace(str(head), str(path))
            raise InputError(message) from None


def describe(scratch: Scratch, files: list[Path], is_whole: bool, settings: ShopSettings) -> str:
    sources, rows = scratch.store.sources, whole_ledger(scratch)
    formats = ", ".join(Counter(source.format for source in sources))
    lines = [
        f"Input: {len(files):,} file(s), {formats}"
        + ("" if is_whole else f". What follows is from the start of {len(sources)} of them")
    ]
    lines += [
        f"Rows: {rows['read']:,} read, {rows['kept']:,} kept",
        *(f"  {count:>10,}  {reason}" for reason, count in rows["dropped"].items()),
    ]
    counted, likely = facts(sources), {}
    if unknown := [name.removeprefix("event:") for name, _ in counted.most_common() if name.startswith("event:")][:8]:
        lines.append(f"Events that are not used: {', '.join(unknown)}")
    if scratch.partitions:
        batches, kept = [batch for _, batch in scratch.store.batches()], ledger(sources)["kept"]
        first, last = (
            min(batch.first for batch in batches if batch.first),
            max(batch.last for batch in batches if batch.last),
        )
        lines.append(f"Time: {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC. {_zone(files[0], settings)}")
        by_user, by_address = counted["by user id"] / kept, counted["by address"] / kept
        lines.append(
            f"Identity: {by_user:.0%} by user id, {1 - by_user - by_address:z.0%} by cookie or device id, "
            f"{by_address:.0%} by address and browser"
        )
        lines += [
            *(f"  {note}" for note in identity_notes(sources)),
            f"Purchases: {counted['purchases']:,} events"
            if counted["purchases"]
            else "Purchases: none is marked yet, by --purchase-url or by an event's name",
        ]
        pages = read_pages(scratch.pages, "url", "hits").drop_nulls()
        shapes = (
            pages.group_by(shape=_shape(pl.col("url")))
            .agg(pl.col("hits").sum())
            .sort("hits", "shape", descending=[True, False])
        )
        lines += ["Commonest URL shapes:"] * bool(len(shapes)) + [
            f"  {hits:>10,}  {shape}" for shape, hits in shapes.head(12).rows()
        ]
        likely = _likely_patterns(pages) if any(source.is_log for source in sources) or not counted["purchases"] else {}
    lines += [
        f"Likely {setting.replace('_url', '')} URL: {pattern} (hits: {hits:,})"
        for setting, (pattern, hits) in likely.items()
    ]
    return "\n".join([*lines, "", *_config(likely, unknown if "GA4" not in formats else [], settings)])


def _head(path: Path, copy: Path, files: int, settings: ShopSettings) -> Path:
    container, most = sniff(path, settings.encoding)[0], _SAMPLED_BYTES // files // 2 * 2
    if container == "parquet":
        rows = scan_parquet(path).head(_SAMPLED_ROWS // files + 1).collect()
        if len(rows) > _SAMPLED_ROWS // files:
            rows.write_parquet(copy, compression="lz4")
    elif container in ("text", "json lines") and len(start := list(islice(chunks(path, size=most), 2))) > 1:
        end = start[0].rfind(b"\n") + 1
        copy.write_bytes(
            start[0][: end + (start[0][end : end + 1] == b"\0")]
        )  # UTF-16 has a second byte to its line break.
    return copy if copy.exists() else path


def _zone(path: Path, settings: ShopSettings) -> str:
    offsets = sorted(
        set(re.findall(r"\d\d:\d\d:\d\d(?:\.\d+)? ?([-+]\d\d:?\d\d|Z|UTC)", sniff(path, settings.encoding)[1]))
    )
    return (
        f"Written with the zone {', '.join(offsets[:4])}."
        if offsets
        else f"Times with no zone are taken as {settings.timezone}."
    )


def _shape(url: pl.Expr) -> pl.Expr:
    path = (
        url.str.replace(r"\?.*", "")
        .str.replace_all(r"/[^/]*[\d%][^/]*", "/*")
        .str.replace(r"^((?:/[^/]+){2})/.+", "$1/…")
    )
    return path + url.str.extract(r"(\?[\w-]+=)").fill_null("")


def _likely_patterns(pages: pl.DataFrame) -> dict[str, tuple[str, int]]:
    likely = {}
    for setting, pattern in _LIKELY.items():
        stem = (
            pl.col("url")
            .str.extract(f"(?i)^([^?]*?(?:{pattern})[a-z]*)")
            .str.replace_all(r"[.?+*()\[\]{}|^$\\]", r"\$0")
        )
        found = (
            pages.group_by(stem=stem.str.replace_all(r"/[^/]*\d{2}[^/]*/", "/[^/]+/"))
            .agg(pl.col("hits").sum())
            .drop_nulls()
        )
        if len(found):
            best, hits = found.sort("hits", "stem", descending=[True, False]).row(0)
            likely[setting] = (f"^{best}", hits)
    return likely


def _config(likely: dict[str, tuple[str, int]], unknown_events: list[str], settings: ShopSettings) -> Iterator[str]:
    yield "# A config to start from. Save it as topictrail.toml, check it, and pass it with --config."
    examples: dict[str, Any] = {
        "purchase_url": "^/checkout/complete",
        "cart_url": "^/cart/add",
        "orders": ["orders.csv"],
        "catalogue": "catalogue.csv",
        "timezone": "UTC",
    }
    for setting in dict.fromkeys([*likely, *examples]):
        chosen = getattr(settings, setting) if setting in settings.model_fields_set else likely.get(setting, [None])[0]
        yield f"# {ShopSettings.model_fields[setting].description}"
        yield (
            f"{'' if chosen else '# '}{setting} = "
            f"{json.dumps(chosen or examples[setting], ensure_ascii=False, default=str)}"
        )
    if unknown_events:
        yield from ("", "# Each may be view, search, cart or purchase.", "# [event_names]")
        yield from (f'# {json.dumps(name, ensure_ascii=False)} = "view"' for name in unknown_events)
