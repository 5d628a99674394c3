"""Bring a collection's themes up to date, and give every document its current one."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from topictrail.documents.corpus import current, parts
from topictrail.documents.counts import load_counts
from topictrail.errors import InputError
from topictrail.models.tallies import with_columns
from topictrail.settings import DocumentThemeSettings
from topictrail.themes import SAMPLE, Themes, advance, commonest, fading, new_model, plan_fit, write_themes
from topictrail.workspace.atomic import read_json
from topictrail.workspace.batches import scan

_EXAMPLES = 5
_EXCERPT = 240


def fit_themes(
    out: Path,
    corpus: Path,
    counted: Path,
    settings: DocumentThemeSettings,
    *,
    previous: Path | None,
    refit: bool,
    next_id: int,
) -> dict[str, Any]:
    documents = current(corpus, "id", "time", "replaces", "counted")
    stored, terms = load_counts(counted)
    counts = stored if len(documents) == stored.shape[0] else stored[documents["row"].to_numpy()]
    frequencies = np.bincount(counts.indices, minlength=len(terms))
    # A word in one document relates it to no other. It enters once a second has it.
    columns = commonest(frequencies * (frequencies > (len(documents) >= 50)), settings.max_terms)
    if documents["counted"].all() and settings.weighting == "auto":
        settings = settings.model_copy(update={"weighting": "paper"})
    if settings.weighting == "paper":
        columns = commonest(frequencies, settings.max_terms)
    counts, terms = with_columns(counts, columns), terms.gather(columns)
    informed = np.count_nonzero(np.diff(counts.indptr))
    if (most := min(int(informed), len(terms))) < (2 if settings.themes == "auto" else max(2, settings.themes)):
        raise InputError(
            f"{informed:,} documents with {len(terms):,} distinct terms are too few for these themes. "
            + (f"Ask for at most {most}." if most > 1 else "Check that the text column holds the text.")
        )

    times = documents["time"].to_physical()
    now = int(times.max() or 0)  # type: ignore[arg-type]
    weights = fading((now - times).fill_null(0).to_numpy(), settings)
    sampled = np.linspace(0, len(documents) - 1, min(len(documents), SAMPLE)).round().astype(int)
    sample = counts if len(sampled) == len(documents) else counts[sampled]
    made_with = settings.model_dump() | read_json(counted / "facts.json")["settings"]
    earlier, plan = plan_fit(previous, terms, sample, made_with, now, refit)
    new = np.arange(len(documents))
    if previous and not plan["restart"]:
        # The sketch cannot unlearn a replaced text, so its successor waits for a refit rather than count twice.
        unseen = documents["row"] >= read_json(previous / "facts.json")["rows"]
        new = np.flatnonzero((unseen & ~documents["replaces"]).to_numpy())

    batch = counts if len(new) == len(documents) else counts[new]
    themes, succession = advance(
        earlier,
        new_model(plan["count"], settings, update=settings.update) if plan["restart"] else None,
        terms,
        lambda model: model.partial_fit(batch, sample_weight=weights[new]),
        sample,
        next_id,
    )
    write_themes(out, themes, succession, previous, documents["time"].max())  # type: ignore[arg-type]
    labelled = documents.hstack(themes.assign(counts)).rename({"id": "document"})
    labelled.select("document", "theme", "weight", "time").write_parquet(out / "document_themes.parquet")
    _examples(labelled[sampled], themes, sample, corpus).write_parquet(out / "theme_examples.parquet")
    return plan | succession._asdict() | {"rows": stored.shape[0], "added": len(new)}


def _examples(labelled: pl.DataFrame, themes: Themes, counts: csr_array, corpus: Path) -> pl.DataFrame:
    """Typical documents are near their theme's other documents, and also use its leading terms."""
    own = labelled["theme"].fill_null(-1).to_numpy()[:, None] == themes.ids
    typical = labelled.with_columns(typical=pl.col("weight") * (themes.model.transform(counts) * own).sum(axis=1))
    best = typical.drop_nulls("theme").sort("theme", "typical", "row", descending=[False, True, False])
    best = best.group_by("theme", maintain_order=True).head(4 * _EXAMPLES)
    texts = scan(parts(corpus), row_index_name="row").filter(pl.col("row").is_in(best["row"].implode()))
    excerpts = texts.select(
        "row", pl.col("text").str.head(4 * _EXCERPT).str.replace_all(r"\s+", " ").str.head(_EXCERPT)
    ).collect()
    distinct = best.join(excerpts, on="row", maintain_order="left").unique("text", keep="first", maintain_order=True)
    return distinct.group_by("theme", maintain_order=True).head(_EXAMPLES).select("theme", "document", "weight", "text")
