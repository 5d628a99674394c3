"""Erase visitors or documents from everything that a workspace holds.

An erasure first adds keyed hashes of the ids to forgotten.json, and marks it unfinished. All else follows from those
hashes, and can be done again, so whichever command next opens the workspace finishes the job.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import polars as pl

from topictrail.documents.corpus import DOCUMENT
from topictrail.errors import InputError
from topictrail.events.identity import spellings
from topictrail.report.publishing import republish, write_report
from topictrail.upkeep.campaigns import erase_members
from topictrail.upkeep.documents import erase_documents, find_documents
from topictrail.upkeep.erased import Erased
from topictrail.upkeep.live import erase_live
from topictrail.upkeep.visitors import erase_visitors, find_visitors
from topictrail.workspace.atomic import UNFINISHED, remove
from topictrail.workspace.batches import is_whole_batch
from topictrail.workspace.damage import damage_error, damaged_file, is_whole
from topictrail.workspace.folder import Forgotten, Workspace


class Outcome(NamedTuple):
    rows: int
    erased_before: list[str]
    unknown: list[str]
    kept_users: list[str]


def _empty_cache(workspace: Workspace, _: Erased) -> None:
    for result in list(workspace.cache.iterdir()):
        remove(result)


def _write_reports(workspace: Workspace, _: Erased) -> None:
    for release in workspace.releases():
        if release.damaged_file():
            for name in ("report.html", "artifacts.json"):
                remove(release.path / name)
        else:
            write_report(workspace, release.path, release.summary)


STORES: list[Callable[[Workspace, Erased], None]] = [
    _empty_cache,
    erase_live,
    erase_members,
    erase_visitors,
    erase_documents,
    _write_reports,
]
"""Whatever holds visitors or documents has a function here. Each must be safe to run again after a kill."""


def forget(workspace: Workspace, visitors: list[str], documents: Iterable[str] = ()) -> Outcome:
    """Erase visitors from a shop's workspace, or documents from a collection's."""
    kind, documents = workspace.published().state.settings.kind, list(documents)
    ids, prefix = (visitors, "") if kind == "shop" else (documents, DOCUMENT)
    if not ids or (visitors and documents):
        wanted = (
            "a shop's workspace. Give visitors' ids alone"
            if kind == "shop"
            else "a documents workspace. Use --document ID"
        )
        raise InputError(f"{workspace.path}: this is {wanted}.")
    with workspace.locked():
        _refuse_damaged_rows(workspace)
        forgotten = workspace.forgotten()
        before = forgotten.among(ids, prefix)
        erased = erase(workspace, set(forgotten.marks(spellings(ids) if visitors else ids, prefix)))
    posted = (each for each in ids if any(mark in erased.posted for mark in forgotten.marks(spellings([each]))))
    found, rows = (
        {*before, *erased.visitors, *erased.documents, *erased.members, *posted},
        erased.rows + erased.posted.total(),
    )
    return Outcome(rows, before, [each for each in ids if each not in found], sorted(erased.kept_users))


def erase(workspace: Workspace, fingerprints: set[str], republishing: bool = True) -> Erased:
    """Erase what has these fingerprints from a locked workspace."""
    _remember(workspace, fingerprints)
    return finish_erasure(workspace, republishing)


def finish_erasure(workspace: Workspace, republishing: bool = True) -> Erased:
    """Erase all that forgotten.json names from a locked workspace."""
    settings = workspace.kept_settings()
    assert settings
    find = find_visitors if settings.kind == "shop" else find_documents
    try:
        erased = _erase_from_stores(workspace, find, thorough=False)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, BadZipFile:
        # Damage that a file's ends do not show. Looking for it means reading everything.
        erased = _erase_from_stores(workspace, find, thorough=True)
    if republishing and not workspace.published().damaged_file():
        republish(workspace)  # So that whoever copies each new release gets the clean tables.
    workspace.prune(settings.keep_releases)
    record = workspace.read(Forgotten)
    workspace.write(record.replace(is_unfinished=False, erasures=record.erasures + 1))
    return erased


def _erase_from_stores(workspace: Workspace, find: Callable[[Workspace], Erased], thorough: bool) -> Erased:
    _delete_unreadable(workspace, thorough)
    erased = find(workspace)
    _remember(workspace, erased.fingerprints)
    for erase_from in STORES:
        erase_from(workspace, erased)
    return erased


def _refuse_damaged_rows(workspace: Workspace) -> None:
    """Without all of someone's rows, their devices, orders and words could not be found."""
    for source in workspace.releases()[-1].state.store.sources:
        for batch in source.batches:
            if not is_whole_batch(workspace.store, batch, source.role):
                remedy = "Nothing was erased. `topictrail run` rebuilds it: do that, then `forget` again."
                raise damage_error(workspace.store / batch.key, remedy)


def _remember(workspace: Workspace, fingerprints: set[str]) -> None:
    record = workspace.read(Forgotten)
    workspace.write(record.replace(fingerprints=sorted({*record.fingerprints, *fingerprints}), is_unfinished=True))


def _delete_unreadable(workspace: Workspace, thorough: bool) -> None:
    """Delete what a kill has left, and damaged files, since either may hold what is to be erased."""
    for path in sorted(workspace.path.glob(f"[rs]*/**/{UNFINISHED}*"), reverse=True):
        remove(path)
    for batch in list(workspace.store.iterdir()):
        names = {path.stem for path in batch.glob("*")}
        if damaged_file(batch, thorough=thorough) or not (
            names >= {"events", "pages", "purchases", "dropped"} or names >= {"orders", "dropped"}
        ):
            remove(batch)
    for release in workspace.releases():
        corpus = release.model_path("corpus")
        if damaged := release.damaged_model("corpus") or (corpus.is_dir() and damaged_file(corpus, thorough=thorough)):
            raise damage_error(
                damaged, "Restore it from a backup, or delete its release, so that the erasure can finish."
            )
        for path in list(filter(Path.is_file, release.path.rglob("*"))):
            if not is_whole(path, thorough):
                remove(path)
