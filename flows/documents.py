"""The second flow: the themes of a growing collection of documents."""

from functools import partial
from pathlib import Path

from prefect import flow

from topictrail.documents.summary import draft_release
from topictrail.flows.running import Outcome, running
from topictrail.readers.paths import absolute, named_files, signature
from topictrail.settings import DocumentSettings, DocumentThemeSettings, TableSettings, TokenSettings
from topictrail.tasks.documents import count_terms, read_documents, update_themes
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import DOCUMENT_STORE


@flow(name="track-themes", persist_result=False)
def track_themes(
    inputs: list[str], workspace: Path, settings: DocumentSettings | None = None, refit: bool = False
) -> Outcome:
    """Keep the themes of a collection of documents current.

    Args:
        inputs: Tables of id and text, text files, or folders and globs of them. Only unseen documents are added.
        workspace: The folder that holds this collection's state and results.
        settings: What is left out is as the workspace remembers it.
        refit: Fit afresh from the stored counts, and report how far the updates had drifted.
    """
    folder = Workspace.at(workspace)
    settings, inputs = folder.settings(DocumentSettings, given=settings), absolute(inputs)
    files = [(str(path), name, signature(path)) for path, name in named_files(inputs).items()]
    with running(folder, "documents", settings) as run:
        # Documents come from the newest release, so that a rollback loses none.
        newest = folder.newest()
        known, counted = (newest.model(name) if newest else None for name in DOCUMENT_STORE)
        corpus = run(read_documents(files, settings.part(TableSettings), previous=known))
        counts = run(
            count_terms(corpus.facts["part_digests"], settings.part(TokenSettings), corpus=corpus, previous=counted)
        )
        themes = run(
            update_themes(
                counts,
                settings.part(DocumentThemeSettings),
                corpus=corpus,
                previous=run.previous("update_themes"),
                refit=refit,
                next_id=run.next_id("theme"),
            )
        )
        return run.publish(settings, inputs, partial(draft_release, corpus, counts, themes))
