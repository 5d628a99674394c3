"""Decide which files need reading, and bring the store's list of files up to date."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from topictrail.errors import InputError
from topictrail.locations import is_url
from topictrail.readers.logs.formats import COMBINED
from topictrail.readers.logs.recognition import OWN_FORMAT
from topictrail.readers.paths import NothingFound, find_files, signature, still_there
from topictrail.settings import ShopSettings
from topictrail.shop.bundles import in_bundles, read_alone, read_bundle
from topictrail.shop.history import with_whole_history, within_history
from topictrail.shop.parsing import InputFile, ReadResult, read_files, reader_hash
from topictrail.shop.stale import in_zone, without_repeats
from topictrail.shop.versions import overwritten
from topictrail.workspace.batches import is_whole_batch
from topictrail.workspace.cache import Runner
from topictrail.workspace.damage import damage_error
from topictrail.workspace.folder import Workspace
from topictrail.workspace.store import Source, Store

_EARLIER_DIGESTS = 400


def input_files(inputs: list[str], settings: ShopSettings, read_before: Sequence[str] = ()) -> list[InputFile]:
    """Find the files of events and of orders. The orders files and the catalogue may lie among the logs.

    Orders files that were `read_before` may have been archived since.
    """
    orders = []
    for given in settings.orders:
        try:
            orders += find_files([given])
        except NothingFound:
            if given not in read_before:
                raise
    events = [path for path in find_files(inputs) if path not in orders and str(path) != settings.catalogue]
    return [InputFile(path, "events") for path in events] + [InputFile(path, "orders") for path in orders]


def ingest(
    run: Runner, workspace: Workspace, files: list[InputFile], known: Store, settings: ShopSettings, force: bool = False
) -> Store:
    """Read what is new in the files, and return the `known` store with that added.

    The file of a damaged batch is read again. If it is gone, that is an error, unless `force` gives up its rows.
    """
    known, damaged = _without_damage(with_whole_history(known, workspace.store), workspace)
    pending, gone = _needing_reading(files, known, reader_hash(settings))
    alone, bundles = in_bundles(pending, known)
    calls = [partial(read_alone, [file], workspace, known, settings) for file in alone]
    calls += [partial(read_bundle, bundle, workspace, known, settings) for bundle in bundles]
    results = [result for some in run.distribute(read_files, calls) for result in some]
    fresh = [result.source for result in results if result.source]
    _refuse_unused_format(fresh, known, settings)
    store = _with_results(known, results, gone)
    for source in store.sources:
        if source.digest in damaged and not source.reader_hash and not force:
            remedy = (
                f"Its rows came from {source.name}. Give that file again, or go on without them with `force` (--force)."
            )
            raise damage_error(damaged[source.digest], remedy)
    store = _with_stale_in_step(store, fresh, workspace, settings)
    store = within_history(_without_overwritten(store, known, results, workspace), settings.history_days)
    return store if settings.orders else _without_orders(store)


def _without_damage(store: Store, workspace: Workspace) -> tuple[Store, dict[str, Path]]:
    """Take out the damaged batches, and mark their sources for reading again. Also returns a batch of each source."""
    sources, damaged = [], {}
    for source in store.sources:
        whole = [batch for batch in source.batches if is_whole_batch(workspace.store, batch, source.role)]
        for batch in source.batches if len(whole) < len(source.batches) else ():
            if batch not in whole:
                damaged[source.digest] = workspace.store / batch.key
        sources.append(source.replace(batches=whole, reader_hash="") if source.digest in damaged else source)
    return store.replace(sources=sources), damaged


def _refuse_unused_format(fresh: list[Source], known: Store, settings: ShopSettings) -> None:
    """Refuse a `log_format` that fits no log. A format that has changed often still passes for the combined one."""
    logs = [source for source in fresh if source.is_log]
    if not settings.log_format or not logs or any(source.format.startswith(OWN_FORMAT) for source in logs):
        return
    used_before = any(
        each.format.startswith(OWN_FORMAT) and each.settings.log_format == settings.log_format for each in known.sources
    )
    if unfit := [source for source in logs if source.format.startswith(COMBINED.name) or not used_before]:
        raise InputError(
            f"{unfit[0].name}: `log_format` does not fit this log. Copy it again from the server's config, "
            f"or read the log as {unfit[0].format} by resetting that setting."
        )


def _needing_reading(files: list[InputFile], store: Store, reader: str) -> tuple[list[InputFile], set[str]]:
    """Return new and changed files, and earlier ones that are still there and were read in another way.

    Also returns the names of such earlier ones that have gone.
    """
    sources = store.by_digest()
    pending = {}
    for file in files:
        stamp, content = store.seen.get(name := str(file.location), ("", ""))
        if stamp != signature(file.location) or (content in sources and sources[content].reader_hash != reader):
            pending[name] = file
    stale = {
        name: sources[seen.digest]
        for name, seen in store.seen.items()
        if seen.digest in sources and name not in pending
    }
    stale = {name: source for name, source in stale.items() if source.reader_hash != reader}
    there = still_there(stale)
    pending |= {
        name: InputFile(file, stale[name].role)
        for name, file in there.items()
        if store.seen[name].signature == signature(file)
    }
    return list(pending.values()), stale.keys() - there.keys()


def _with_results(store: Store, results: list[ReadResult], gone: set[str]) -> Store:
    """Add what was read. A file that has grown, or been read again, takes the place of what was known of it."""
    sources = {source.digest: source for source in store.sources}
    this_run = 1 + max((source.run for source in store.sources), default=0)
    fresh = {result.source.digest: result.source for result in results if result.source}
    for digest, source in fresh.items():
        if (known := sources.get(digest)) and not known.overwritten:
            sources[digest] = source.replace(run=known.run, modified=known.modified)
        else:
            sources[digest] = source.replace(run=this_run)
    grown = {digest for source in fresh.values() for digest in source.earlier}
    bundled = {member.digest for source in fresh.values() for member in source.members}
    grown |= bundled
    for digest, source in sources.items():
        if source.members and digest not in fresh:
            # An old bundle no longer answers for the members that have been read again.
            left = [m._replace(digest="") if m.digest in bundled or m.digest in fresh else m for m in source.members]
            sources[digest] = source.replace(members=left)
            grown |= {digest} if not any(member.digest for member in left) else set()
    # A table may be put back as it was before it grew, and is then a source of its own again.
    lineage = {
        digest: [old for old in source.earlier if old in grown or old not in fresh][-_EARLIER_DIGESTS:]
        for digest, source in sources.items()
    }
    seen = {
        name: entry for name, entry in store.seen.items() if name not in gone and (is_url(name) or Path(name).exists())
    }
    seen |= {str(result.location): result.seen for result in results}
    kept = [
        source.replace(earlier=lineage[digest]) for digest, source in sorted(sources.items()) if digest not in grown
    ]
    return store.replace(sources=kept, seen=seen)


def _with_stale_in_step(store: Store, fresh: list[Source], workspace: Workspace, settings: ShopSettings) -> Store:
    """Bring up to date the sources that were read in another way, and whose files are gone."""
    reader = reader_hash(settings)
    sources = [in_zone(source, settings.timezone, workspace.store) for source in store.sources]
    stale = [source for source in sources if source.reader_hash != reader]
    for source in fresh if stale else ():
        stale = without_repeats(stale, store.by_digest()[source.digest], workspace)
    revised = {source.digest: source for source in stale}
    return store.replace(sources=[revised.get(source.digest, source) for source in sources])


def _without_overwritten(store: Store, known: Store, results: list[ReadResult], workspace: Workspace) -> Store:
    """Let each table replace its earlier versions, unless they are still there under another name."""
    sources: dict[str, Source | None] = {source.digest: source for source in store.sources}
    by_digest, present = store.by_digest(), {entry.digest for entry in store.seen.values()}
    gone = [source for source in store.sources if not source.is_log and source.digest not in present]
    for path, seen, _ in results:
        new, last = by_digest[seen.digest].replace(name=str(path)), known.seen.get(str(path))
        for old in gone if not new.is_log else ():
            was_here = old.name == new.name or (last and last.digest == old.digest)
            if was_here and old.role == new.role and (left := sources[old.digest]):
                sources[old.digest] = overwritten(left, new, workspace.store)
    return store.replace(sources=list(filter(None, sources.values())))


def _without_orders(store: Store) -> Store:
    """Drop the orders files, for when their setting is taken back."""
    events = store.replace(sources=store.of_role("events"))
    digests = events.by_digest()
    return events.replace(seen={name: entry for name, entry in store.seen.items() if entry.digest in digests})
