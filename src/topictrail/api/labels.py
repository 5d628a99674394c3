"""Give new texts the themes of a release, which stays as it is."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from topictrail.documents.labelling import Labeller
from topictrail.errors import InputError
from topictrail.readers.documents import document_rows
from topictrail.readers.frames import as_input, is_frame
from topictrail.readers.paths import named_files
from topictrail.settings import Changes, DocumentTableSettings
from topictrail.workspace.release import Release


def label_files(inputs: Iterable[str | Path], release: Release, changes: Changes) -> pl.DataFrame:
    """Return the `document`, `theme` and `weight` of each row or text file. One that is too long has no theme."""
    labeller, files, parts = Labeller(release), named_files(inputs), []
    settings = release.state.settings.updated(changes).part(DocumentTableSettings)
    names = {path: "" if path.name.startswith("docword.") else name for path, name in files.items()}
    for rows in document_rows(names, settings):
        if len(rows := rows.filter(pl.col("dropped").ne_missing("unparsed"))):
            texts = rows["text"].set(rows["dropped"].eq_missing("document too long"), "")
            parts.append(
                rows.select(document="id").hstack(labeller.label(labeller.features(texts, rows["counted"][0])))
            )
    if not parts:
        raise InputError(f"{next(iter(files))}: it holds no documents.")
    return pl.concat(parts)


def label_texts(texts: Any, release: Release) -> pl.DataFrame:
    if is_frame(texts):
        with as_input(texts, "The frame") as path:
            return label_files([path], release, {})
    labeller, given = Labeller(release), [texts] if isinstance(texts, str) else list(texts)
    labels = labeller.label(labeller.features_of(given or [""]))
    return labels.head(len(given)).with_row_index("document").cast({"document": pl.String})
