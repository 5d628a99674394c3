"""The first stage of both flows: read what is new."""

from topictrail.documents.collection import Stored
from topictrail.documents.corpus import CorpusRecord, DocumentFile, read_documents, without_forgotten_files
from topictrail.documents.counts import CountsRecord, count_terms
from topictrail.documents.embeddings import EmbeddingsRecord, embed_documents
from topictrail.readers.documents import layout
from topictrail.readers.paths import named_files, signature
from topictrail.readers.tables.columns import CATALOGUE, CONTACTS, EVENTS, ORDERS, refuse_unknown_roles
from topictrail.settings import DocumentSettings, DocumentTableSettings, ShopSettings, TokenSettings
from topictrail.shop import guards
from topictrail.shop.ingest import ingest, input_files
from topictrail.tasks.run import Run
from topictrail.upkeep.erasure import erase
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.damage import damage_error
from topictrail.workspace.folder import Forgotten
from topictrail.workspace.store import Store


def ingest_events(run: Run[ShopSettings], inputs: list[str], force: bool) -> Store:
    refuse_unknown_roles(run.settings.columns, [EVENTS, ORDERS, CATALOGUE, CONTACTS])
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
    guards.refuse_unmatched_pattern(store, run.settings, run.workspace.store)
    return store


def ingest_documents(run: Run[DocumentSettings], inputs: list[str], force: bool) -> Stored:
    """Return the stored documents, their term counts and any embeddings, with the new ones added."""
    newest, reading, tokens = run.newest, run.settings.part(DocumentTableSettings), run.settings.part(TokenSettings)
    refuse_unknown_roles(reading.columns, [layout(reading)], " To keep a column, name it in `by`.")
    if newest and (damaged := newest.damaged_model("corpus")):
        raise damage_error(damaged, "It holds the documents. Restore it from a backup, or start a new workspace.")
    corpus = newest.model("corpus", CorpusRecord) if newest else None
    counts = newest.model("term-counts", CountsRecord) if newest and not newest.damaged_model("term-counts") else None
    files = [DocumentFile(path, name, signature(path)) for path, name in named_files(inputs).items()]
    files = without_forgotten_files(files, run.workspace.forgotten())
    if corpus is None or corpus.record.settings.by != reading.by or corpus.record.unread(files, reading):
        corpus = run(read_documents, files, reading, corpus, run.workspace.forgotten(), force)
    if counts is None or not counts.record.follows(tokens) or counts.record.part_digests != corpus.record.part_digests:
        counts = run(count_terms, corpus, tokens, counts)
    run.models |= {"corpus": corpus, "term-counts": counts}
    return Stored(corpus, counts, _embeddings(run, corpus, counts))


def _embeddings(
    run: Run[DocumentSettings], corpus: TaskResult[CorpusRecord], counts: TaskResult[CountsRecord]
) -> TaskResult[EmbeddingsRecord] | None:
    """Carry on from the last release that used this model, so that trying another setting embeds nothing twice."""
    if not (model := run.settings.embedding_model):
        return None
    whole = (each for each in reversed(run.workspace.releases()) if not each.damaged_model("embeddings"))
    stored = (each.model("embeddings", EmbeddingsRecord) for each in whole)
    embedded = next((each for each in stored if each and each.record.model == model), None)
    if embedded is None or not embedded.record.covers(counts):
        embedded = run(embed_documents, corpus, counts, model, embedded)
    run.models["embeddings"] = embedded
    return embedded
