"""The first stage of both flows: read what is new."""

from topictrail.documents.corpus import CorpusRecord, DocumentFile, read_documents, without_forgotten_files
from topictrail.documents.counts import CountsRecord, count_terms
from topictrail.readers.paths import named_files, signature
from topictrail.settings import DocumentSettings, ShopSettings, TableSettings, TokenSettings
from topictrail.shop import guards
from topictrail.shop.ingest import ingest, input_files
from topictrail.tasks.run import Run
from topictrail.upkeep.erasure import erase
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.damage import damage_error
from topictrail.workspace.folder import Forgotten
from topictrail.workspace.store import Store


def ingest_events(run: Run[ShopSettings], inputs: list[str], force: bool) -> Store:
    known = run.newest.state.store if run.newest else Store()
    files = input_files(inputs, run.settings, run.workspace.settings(ShopSettings).orders)
    store = ingest(run, run.workspace, files, known, run.settings, force)
    noted = {mark for source in store.sources for batch in source.batches for mark in batch.tallies.to_forget}
    if run.newest and noted - set(run.workspace.read(Forgotten).fingerprints):
        # Someone who was erased has logged in on another device, so its events go too, before any is used.
        erase(run.workspace, noted, republishing=False)
        run.find_releases()
        return ingest_events(run, inputs, force)
    guards.refuse_unreadable(source for source in store.sources if source not in known.sources)
    guards.refuse_empty(files, store)
    guards.refuse_unmatched_pattern(store, run.settings)
    return store


def ingest_documents(
    run: Run[DocumentSettings], inputs: list[str]
) -> tuple[TaskResult[CorpusRecord], TaskResult[CountsRecord]]:
    """Return the stored documents and their term counts, with any new ones added."""
    named, newest = named_files(inputs), run.newest
    files = [DocumentFile(str(path), name, signature(path)) for path, name in named.items()]
    files = without_forgotten_files(files, run.workspace.forgotten())
    if newest and (damaged := newest.damaged_model("corpus")):
        raise damage_error(damaged, "It holds the documents. Restore it from a backup, or start a new workspace.")
    corpus = newest.model("corpus", CorpusRecord) if newest else None
    counts = newest.model("term-counts", CountsRecord) if newest and not newest.damaged_model("term-counts") else None
    reading, tokens = run.settings.part(TableSettings), run.settings.part(TokenSettings)
    if corpus is None or corpus.record.unread(files, reading):
        corpus = run(read_documents, files, reading, corpus, run.workspace.forgotten())
    if counts is None or (counts.record.settings, counts.record.part_digests) != (tokens, corpus.record.part_digests):
        counts = run(count_terms, corpus, tokens, counts)
    run.models |= {"corpus": corpus, "term-counts": counts}
    return corpus, counts
