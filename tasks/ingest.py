"""The first stage of both flows: read what is new."""

from topictrail.documents.corpus import CorpusRecord, DocumentFile, read_documents
from topictrail.documents.counts import CountsRecord, count_terms
from topictrail.readers.paths import named_files, signature
from topictrail.settings import DocumentSettings, ShopSettings, TableSettings, TokenSettings
from topictrail.shop import guards
from topictrail.shop.ingest import ingest, input_files
from topictrail.tasks.run import Run
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.store import Store


def ingest_events(run: Run[ShopSettings], inputs: list[str]) -> Store:
    known = run.newest.state.store if run.newest else Store()
    files = input_files(inputs, run.settings, run.workspace.settings(ShopSettings).orders)
    store = ingest(run, run.workspace, files, known, run.settings)
    guards.refuse_unreadable(source for source in store.sources if source not in known.sources)
    guards.refuse_empty(files, store)
    guards.refuse_unmatched_pattern(store, run.settings)
    return store


def ingest_documents(
    run: Run[DocumentSettings], inputs: list[str]
) -> tuple[TaskResult[CorpusRecord], TaskResult[CountsRecord]]:
    """Return the stored documents and their term counts, with any new ones added."""
    files = [DocumentFile(str(path), name, signature(path)) for path, name in named_files(inputs).items()]
    corpus = run.newest.model("corpus", CorpusRecord) if run.newest else None
    counts = run.newest.model("term-counts", CountsRecord) if run.newest else None
    reading, tokens = run.settings.part(TableSettings), run.settings.part(TokenSettings)
    if corpus is None or corpus.record.unread(files, reading):
        corpus = run(read_documents, files, reading, corpus)
    if counts is None or (counts.record.settings, counts.record.part_digests) != (tokens, corpus.record.part_digests):
        counts = run(count_terms, corpus, tokens, counts)
    run.models |= {"corpus": corpus, "term-counts": counts}
    return corpus, counts
