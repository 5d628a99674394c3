"""From documents to themes. As in `tasks.shop`, each task imports its work only when it runs."""

from pathlib import Path
from typing import Any

from topictrail.settings import DocumentThemeSettings, TableSettings, TokenSettings
from topictrail.tasks.caching import Cached
from topictrail.workspace.steps import Step


@Cached
def read_documents(
    out: Path, files: list[tuple[str, str, str]], settings: TableSettings, *, previous: Step | None
) -> dict[str, Any]:
    """Add the documents that the workspace has not seen."""
    from topictrail.documents.corpus import collect_documents

    return collect_documents(out, files, settings, previous=previous.path if previous else None)


@Cached
def count_terms(
    out: Path, parts: list[str], settings: TokenSettings, *, corpus: Step, previous: Step | None
) -> dict[str, Any]:
    """Tokenise the new documents."""
    from topictrail.documents import counts

    return counts.count_terms(out, corpus.path, settings, previous=previous.path if previous else None)


@Cached
def update_themes(
    out: Path,
    counts: Step,
    settings: DocumentThemeSettings,
    *,
    corpus: Step,
    previous: Step | None,
    refit: bool,
    next_id: int,
) -> dict[str, Any]:
    """Update the themes with the new documents, and give every document its current one."""
    from topictrail.documents.fitting import fit_themes

    return fit_themes(
        out,
        corpus.path,
        counts.path,
        settings,
        previous=previous.path if previous else None,
        refit=refit,
        next_id=next_id,
    )
