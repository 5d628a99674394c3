"""Bring a collection's themes up to date, and give every document its current one."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.documents.corpus import CorpusRecord, current, parts
from topictrail.documents.counts import CountsRecord, load_counts
from topictrail.errors import InputError
from topictrail.events.privacy import masked
from topictrail.models.sparse import commonest, document_frequencies, non_empty
from topictrail.readers.distinct import map_distinct
from topictrail.readers.times import microseconds
from topictrail.settings import DocumentThemeSettings
from topictrail.topics.theme_updates import SAMPLE, extract_themes, fading, plan_fit, starting_model
from topictrail.topics.themes import Themes, ThemesRecord, write_themes
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.clock import count_days, end_of_data
from topictrail.workspace.files import scan
from topictrail.workspace.policy import Reason

_EXAMPLES = 5
_EXCERPT = 240


def update_themes(
    out: Path,
    corpus: TaskResult[CorpusRecord],
    counted: TaskResult[CountsRecord],
    settings: DocumentThemeSettings,
    previous: TaskResult[ThemesRecord] | None,
    reason: Reason | None,
    next_id: int,
) -> ThemesRecord:
    """Update the themes with the new documents, or refit them if there is a `reason`, and label every document."""
    documents = current(corpus.path, "id", "time", "replaces", "counted")
    stored, terms = load_counts(counted)
    taken = previous.record.rows if previous and not reason else 0
    # An update keeps the weighting that its model began with, when the collection held only its first documents.
    first = scan(parts(corpus.path)).head(taken or stored.shape[0])
    if settings.weighting == "auto" and first.select(pl.col("counted").all()).collect().item():
        settings = settings.updated({"weighting": "paper"})
    counts, terms = _modelled(stored[documents["row"].to_numpy()], terms, settings)

    as_of = end_of_data([count_days(documents["time"])])
    ages = ((microseconds(as_of) if as_of else 0) - documents["time"].to_physical()).fill_null(0).to_numpy()
    sampled = np.linspace(0, len(documents) - 1, min(len(documents), SAMPLE)).round().astype(int)
    sample = counts[sampled]
    plan = plan_fit(previous, reason, sample, settings, as_of)
    # The sketch cannot unlearn a replaced text, so its successor waits for a refit rather than count twice.
    new = np.flatnonzero(((documents["row"] >= taken) & ~documents["replaces"] | plan.afresh).to_numpy())
    model, earlier = starting_model(previous, plan, terms, settings)
    model.partial_fit(counts[new], sample_weight=fading(ages[new], settings))
    themes, record = extract_themes(model, earlier, plan, terms, sample, next_id)

    labelled = documents.hstack(themes.assign(counts)).rename({"id": "document"})
    labelled.select("document", "theme", "weight", "time").write_parquet(out / "document_themes.parquet")
    _examples(labelled[sampled], themes, sample, corpus.path).write_parquet(out / "theme_examples.parquet")
    replaced = previous.record.replaced if previous and not plan.afresh else corpus.record.replaced
    record = record.replace(erased=corpus.record.erased)
    return write_themes(out, themes, record.replace(added=len(new), rows=stored.shape[0], replaced=replaced), previous)


def _modelled(counts: csr_array, terms: pl.Series, settings: DocumentThemeSettings) -> tuple[csr_array, pl.Series]:
    """Return the counts of the terms that the themes use, and those terms."""
    frequencies = document_frequencies(counts)
    if settings.weighting != "paper" and counts.shape[0] >= 50:
        # A word in one document relates it to no other. It enters once a second has it.
        frequencies *= frequencies > 1
    columns = commonest(frequencies, settings.max_terms)
    counts = counts[:, columns]
    informed = len(non_empty(counts))
    if (most := min(informed, len(columns))) < (2 if settings.themes == "auto" else max(2, settings.themes)):
        raise InputError(
            f"{informed:,} documents with {len(columns):,} distinct terms are too few for these themes. "
            + (f"Ask for at most {most}." if most > 1 else "Check that the text column holds the text.")
        )
    return counts, terms.gather(columns)


def _examples(labelled: pl.DataFrame, themes: Themes, counts: csr_array, corpus: Path) -> pl.DataFrame:
    """Pick each theme's typical documents: near its other documents, and rich in its leading terms."""
    own = labelled["theme"].fill_null(-1).to_numpy()[:, None] == themes.ids
    typical = labelled.with_columns(typical=pl.col("weight") * (themes.model.transform(counts) * own).sum(axis=1))
    best = typical.drop_nulls("theme").sort("theme", "typical", "row", descending=[False, True, False])
    best = best.group_by("theme", maintain_order=True).head(4 * _EXAMPLES)
    texts = scan(parts(corpus), row_index_name="row").filter(pl.col("row").is_in(best["row"].implode()))
    excerpt = pl.col("text").str.head(4 * _EXCERPT).str.replace_all(r"\s+", " ")
    excerpts = texts.select("row", excerpt).collect()
    excerpts = excerpts.with_columns(map_distinct(excerpts["text"], masked, pl.String).str.head(_EXCERPT))
    distinct = best.join(excerpts, on="row", maintain_order="left").unique("text", keep="first", maintain_order=True)
    return distinct.group_by("theme", maintain_order=True).head(_EXAMPLES).select("theme", "document", "weight", "text")
