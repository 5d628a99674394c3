"""The second flow: the themes of a growing collection of documents."""

from pathlib import Path
from typing import Any

from topictrail.flows.forms import flow, form, form_changes
from topictrail.readers.paths import absolute
from topictrail.settings import DocumentSettings
from topictrail.tasks.delivery import deliver
from topictrail.tasks.ingest import ingest_documents
from topictrail.tasks.publish import publish_documents
from topictrail.tasks.run import running
from topictrail.tasks.themes import correct_themes, document_themes, tabulate_themes
from topictrail.workspace.release import RunOutcome

Form: Any = form(DocumentSettings)
AdvancedForm: Any = form(DocumentSettings, advanced=True)


@flow
def track_themes(
    inputs: list[str],
    workspace: Path,
    settings: Form | None = None,
    refit: bool = False,
    reset: list[str] | None = None,
    force: bool = False,
    merge: list[int] | None = None,
    split: int | None = None,
    advanced: AdvancedForm | None = None,
) -> RunOutcome:
    """Keep the themes of a collection of documents current.

    Args:
        inputs: Tables of id and text, text files, folders, globs, or s3:// or postgresql:// URLs of them.
        workspace: The folder that holds this collection's state and results.
        settings: Settings to change, for this run and later ones. A blank field leaves its setting as it is.
        refit: Fit afresh, and report how far the updates had drifted. It also erases replaced texts.
        reset: The names of settings to take back to their defaults, such as half_life_days.
        force: Let known ids replace many documents with unrelated texts.
        merge: The ids of themes to make one of, under the first.
        split: The id of a theme to make two of.
        advanced: The papers' switches, and other settings that few need.
    """
    with running(workspace, DocumentSettings, form_changes(settings, advanced, reset), refit, inputs) as run:
        inputs = absolute(inputs)
        stored = ingest_documents(run, inputs, force)
        themes = correct_themes(run, stored, document_themes(run, stored), merge or [], split)
        tabulate_themes(run, stored, themes)
        release = publish_documents(run, inputs, stored, themes)
        return deliver(run, release, inputs)
