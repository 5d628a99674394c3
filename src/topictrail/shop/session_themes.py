"""Themes of all sessions, buyers' or not. Each session enters the sketch once, when it has closed."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array, load_npz, save_npz, vstack

from topictrail.models.independent_topics import IndependentTopics
from topictrail.models.sketch import Sketch
from topictrail.readers.events import hash_visitors
from topictrail.settings import SessionSettings, ThemeSettings
from topictrail.shop.pages import page_matrix, read_terms
from topictrail.shop.visits import Visits, microseconds, scatter
from topictrail.shop.vocabulary import is_furniture
from topictrail.themes import (
    SAMPLE,
    Themes,
    advance,
    commonest,
    fading,
    new_model,
    plan_fit,
    write_no_themes,
    write_themes,
)
from topictrail.workspace.atomic import link, read_json
from topictrail.workspace.batches import load_arrays, read, save_arrays, scan

_IN_MOST_SESSIONS = 0.6
_WORTH_SKETCHING = 1_000_000
"""Fewer (session, activity) pairs than this take less room, and less time to merge, than their sketch."""


def plan_themes(
    out: Path,
    partitions: list[Path],
    pages: Path,
    settings: ThemeSettings,
    sessions: SessionSettings,
    now: datetime,
    *,
    earlier: Path | None,
    refit: bool,
) -> dict[str, Any]:
    """Fix what every partition must agree on: the vocabulary, the number of themes and the model to add to."""
    known = read_terms(pages)
    hits = np.where(is_furniture(known["term"]), 0, known["hits"].to_numpy())
    terms = known["term"].gather(commonest(hits * (hits > (hits.sum() > 1000)), settings.max_terms))
    sample = sample_sessions(partitions, page_matrix(pages, terms))
    if sample.shape[0] >= 100:
        particular = np.flatnonzero(
            np.bincount(sample.indices, minlength=len(terms)) <= _IN_MOST_SESSIONS * sample.shape[0]
        )
        terms, sample = terms.gather(particular), sample[:, particular]
    terms.to_frame().write_parquet(out / "terms.parquet")
    save_npz(out / "sample.npz", sample, compressed=False)

    themes, plan = plan_fit(
        earlier if len(terms) else None, terms, sample, settings.model_dump(), microseconds(now), refit
    )
    if themes and earlier:
        (out / "earlier").mkdir()
        themes.save(out / "earlier")
        link(earlier / "history.parquet", out / "earlier" / "history.parquet")
        link(earlier / "sketched.npy", out / "sketched.npy")
    return plan | {"closed_before": plan["now"] - sessions.gap_microseconds}


def sample_sessions(partitions: list[Path], matrix: csr_array, before: int | None = None) -> csr_array:
    """Activity counts of a sample of sessions, chosen and ordered by nothing that differs between workspaces."""
    parts, draws = [], []
    for visits in map(Visits.load, partitions):
        starts, stops = visits.session_starts[:-1], visits.session_starts[1:]
        draw = scatter(visits.time[starts] + visits.time[stops - 1] + visits.page[starts])
        eligible = np.flatnonzero(visits.time[stops - 1] < (before or 2**62))
        chosen = eligible[np.argpartition(draw[eligible], SAMPLE)[:SAMPLE]] if len(eligible) > SAMPLE else eligible
        parts.append(visits.activity_counts(starts[chosen], stops[chosen], matrix))
        draws.append(draw[chosen])
    return vstack(parts, format="csr")[np.argsort(np.concatenate(draws), kind="stable")[:SAMPLE]]


def sketch_sessions(out: Path, partition: Path, pages: Path, plan: Path) -> dict[str, Any]:
    facts, visits = read_json(plan / "facts.json"), Visits.load(partition)
    settings = ThemeSettings(**facts["settings"])
    starts, stops = visits.session_starts[:-1], visits.session_starts[1:]
    who = scan(partition / "visitors.parquet").select("who").collect()["who"].to_numpy()[visits.owners()]
    first, last = (who >> 32 << 32 | (visits.time[at] // 10**6 % 2**32).astype(np.uint64) for at in (starts, stops - 1))
    new = visits.time[stops - 1] < facts["closed_before"]
    if not facts["restart"]:
        # A session that late events have changed still spans the start that it was sketched under.
        (sketched,) = load_arrays(plan, ["sketched"])
        new &= np.searchsorted(sketched, first) == np.searchsorted(sketched, last, side="right")
    elif new.sum() < len(new) / 2 or len(new) < 100:  # Too short a log for its sessions to have closed.
        new[:] = True
    rows = np.flatnonzero(new) if facts["count"] else np.empty(0, int)
    rows = (
        rows[np.argsort(scatter(visits.time[starts[rows]] + visits.page[starts[rows]]))]
        if len(rows) < 10 * SAMPLE
        else rows
    )
    save_arrays(out, sketched=first[rows])
    counts = visits.activity_counts(starts[rows], stops[rows], page_matrix(pages, read(plan / "terms.parquet")["term"]))
    weights = fading(facts["now"] - visits.time[starts[rows]], settings)
    if counts.nnz >= _WORTH_SKETCHING:
        np.savez(out / "sketch.npz", **_model(plan).summarise(counts, weights)._asdict())
    elif counts.nnz:
        save_npz(out / "counts.npz", counts, compressed=False)
        save_arrays(out, weights=weights)
    return {"sessions": len(rows)}


def without_visitors(sketched: np.ndarray, visitors: list[str]) -> np.ndarray:
    """A sketched session is known by half of its visitor's hash, and its first second."""
    return sketched[~np.isin(sketched >> 32, hash_visitors(pl.Series(visitors)).to_numpy() >> 32)]


def update_themes(out: Path, plan: Path, sketches: list[Path], *, next_id: int, now: datetime) -> dict[str, Any]:
    facts = read_json(plan / "facts.json")
    parts = []
    for folder in sketches:
        if (folder / "sketch.npz").exists():
            with np.load(folder / "sketch.npz") as archive:
                parts.append(Sketch(**archive)._replace(documents=float(archive["documents"])))
    if unsketched := [folder for folder in sketches if (folder / "counts.npz").exists()]:
        counts = vstack([load_npz(folder / "counts.npz") for folder in unsketched], format="csr")
        weights = np.concatenate([load_arrays(folder, ["weights"])[0] for folder in unsketched])
        parts.append(_model(plan).summarise(counts, weights))
    if not facts["count"] or (facts["restart"] and not parts):
        write_no_themes(out)
        return facts | {"ids": [], "next_id": next_id, "added": 0}
    themes, succession = advance(
        Themes.load(plan / "earlier"),
        _model(plan) if facts["restart"] else None,
        read(plan / "terms.parquet")["term"],
        lambda model: model.merge(*parts),
        load_npz(plan / "sample.npz"),
        next_id,
    )
    write_themes(out, themes, succession, plan / "earlier", now)
    added = [load_arrays(folder, ["sketched"])[0] for folder in sketches]
    kept = [] if facts["restart"] else load_arrays(plan, ["sketched"])
    save_arrays(out, sketched=np.sort(np.concatenate([*kept, *added])))
    return facts | succession._asdict() | {"added": sum(map(len, added))}


def label_sessions(out: Path, partition: Path, pages: Path, fitted: Path) -> None:
    sessions, visits = (
        scan(partition / "sessions.parquet").select("visitor", document="session", time="start").collect(),
        Visits.load(partition),
    )
    if themes := Themes.load(fitted):
        counts = visits.activity_counts(
            visits.session_starts[:-1], visits.session_starts[1:], page_matrix(pages, themes.terms)
        )
        labelled = sessions.hstack(themes.assign(counts))
    else:
        labelled = sessions.with_columns(theme=pl.lit(None, pl.Int32), weight=pl.lit(None, pl.Float32))
    labelled.select("document", "theme", "weight", "time", "visitor").write_parquet(
        out / "document_themes.parquet", compression="lz4"
    )


def _model(plan: Path) -> IndependentTopics:
    facts = read_json(plan / "facts.json")
    if facts["restart"]:
        return new_model(facts["count"], ThemeSettings(**facts["settings"]))
    return IndependentTopics.load(plan / "earlier" / "model.npz")
