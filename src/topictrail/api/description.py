"""Describe inspected input in words, and propose a config for it."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from topictrail.api.inspection import Inspection
from topictrail.errors import InputError
from topictrail.locations import without_passwords
from topictrail.readers.tables.columns import DOCUMENTS, EVENTS
from topictrail.readers.tables.table import open_table, sniff
from topictrail.settings import ShopSettings
from topictrail.shop.notes import identity_notes, skipped_notes
from topictrail.shop.pages import Pages
from topictrail.shop.url_patterns import commonest_shapes, likely_patterns
from topictrail.workspace.store import Ledger, Tallies


def describe(inspection: Inspection, first: Path, files: int, is_whole: bool, settings: ShopSettings) -> str:
    sources, rows = inspection.store.sources, inspection.ledger()
    formats, counted, likely = (
        ", ".join(dict.fromkeys(each.format for each in sources if each.batches)),
        Tallies.total(sources),
        {},
    )
    lines = [
        f"Input: {files:,} file(s), {formats}"
        + ("" if is_whole else f". What follows is from the start of {len(sources)} of them"),
        f"Rows: {rows.read:,} read, {rows.kept:,} kept",
        *(f"  {count:>10,}  {reason}" for reason, count in rows.dropped.items()),
    ]
    lines += skipped_notes(sources)
    if unknown := list(counted.unknown_events)[:8]:
        lines.append(f"Events that are not used: {', '.join(unknown)}")
    if inspection.shop:
        times = [time for _, batch in inspection.store.batches() for time in (batch.first, batch.last) if time]
        weak = counted.by_address - inspection.shop.links.record.first_requests
        by_user, by_address = (count / Ledger.of(sources).kept for count in (counted.by_user_id, weak))
        lines += [
            f"Time: {min(times):%Y-%m-%d %H:%M} to {max(times):%Y-%m-%d %H:%M} UTC. {_zone(first, settings)}",
            f"Identity: {by_user:.0%} by user id, {1 - by_user - by_address:z.0%} by cookie or device id, "
            f"{by_address:.0%} by address and browser",
            *(f"  {note}" for note in identity_notes(sources, inspection.shop)),
            f"Purchases: {counted.purchases:,} events"
            if counted.purchases
            else "Purchases: none is marked yet, by --purchase-url or by an event's name",
        ]
        pages = Pages.load(inspection.shop.pages).columns("url", "hits").drop_nulls()
        shapes = commonest_shapes(pages, 12)
        lines += ["Commonest URL shapes:"] * bool(len(shapes))
        lines += [f"  {hits:>10,}  {shape}" for shape, hits in shapes.rows()]
        likely = likely_patterns(pages) if any(source.is_log for source in sources) or not counted.purchases else {}
    for name, (pattern, hits) in likely.items():
        lines.append(f"Likely {name.removesuffix('_url')} URL: {pattern} (hits: {hits:,})")
    return "\n".join([*lines, "", *_config(likely, unknown if "GA4" not in formats else [], settings)])


def describe_documents(first: Path, inputs: list[str], settings: ShopSettings) -> str | None:
    """Point to `themes`, if the input is a table of documents and not of events."""
    with suppress(InputError):
        table = open_table(first, DOCUMENTS, settings)
        if EVENTS.missing(EVENTS.find(table.header.names, settings.columns)):
            columns = ", ".join(f"{role} from {table.heading(role)!r}" for role in table.roles)
            command = shlex.join(["topictrail", "themes", *map(without_passwords, inputs)])
            return f"Input: documents, with {columns}.\nFind their themes with: {command}"
    return None


def _zone(path: Path, settings: ShopSettings) -> str:
    _, head = sniff(path, settings.encoding)
    if offsets := sorted(set(re.findall(r"\d\d:\d\d:\d\d(?:\.\d+)? ?([-+]\d\d:?\d\d|Z|UTC)", head))):
        return f"Written with the zone {', '.join(offsets[:4])}."
    return f"Times with no zone are taken as {settings.timezone}."


def _config(likely: dict[str, tuple[str, int]], unknown_events: list[str], settings: ShopSettings) -> Iterator[str]:
    yield "# A config to start from. Save it as topictrail.toml, check it, and pass it with --config."
    examples: dict[str, Any] = {
        "purchase_url": "^/checkout/complete",
        "cart_url": "^/cart/add",
        "orders": ["orders.csv"],
        "catalogue": "catalogue.csv",
        "timezone": "UTC",
    }
    changed = settings.model_dump(exclude_defaults=True)
    for setting in dict.fromkeys([*likely, *examples]):
        chosen = changed.get(setting) or likely.get(setting, [None])[0]
        yield f"# {ShopSettings.model_fields[setting].description}"
        value = json.dumps(chosen or examples[setting], ensure_ascii=False, default=str)
        yield f"{'' if chosen else '# '}{setting} = {value}"
    if unknown_events:
        yield from ("", "# Each may be view, search, cart, checkout, purchase or refund.", "# [event_names]")
        yield from (f'# {json.dumps(name, ensure_ascii=False)} = "view"' for name in unknown_events)
