"""A shop's intents and themes. As in `tasks.shop`, each task imports its work only when it runs."""

from datetime import datetime
from pathlib import Path
from typing import Any

from topictrail.settings import IntentSettings, SequenceSettings, SessionSettings, ThemeSettings
from topictrail.tasks.artifacts import progress
from topictrail.tasks.caching import Cached
from topictrail.tasks.shop import paths
from topictrail.workspace.steps import Step


@Cached
def fit_intents(
    out: Path,
    counts: Step,
    padded: Step,
    pages: Step,
    shape: SequenceSettings,
    settings: IntentSettings,
    now: datetime,
    *,
    previous: Step | None,
    refit: bool,
    next_id: int,
    memory_gb: float,
) -> dict[str, Any]:
    """Fit the Topic Tracking Model, starting from the last fit."""
    from topictrail.shop import intents

    inheritance = intents.Inheritance(previous.path if previous else None, refit, next_id, now)
    with progress("Fitting intents") as report:
        return intents.fit_intents(
            out, counts.path, padded.path, pages.path, shape, settings, inheritance, memory_gb, report
        )


@Cached
def plan_themes(
    out: Path,
    visits: list[Step],
    pages: Step,
    settings: ThemeSettings,
    sessions: SessionSettings,
    now: datetime,
    *,
    previous: Step | None,
    themes: Step | None,
    refit: bool,
    next_id: int,
) -> dict[str, Any]:
    """Choose the themes' vocabulary and number."""
    from topictrail.shop import session_themes

    earlier = themes.path if themes else None
    plan = session_themes.plan_themes(
        out, paths(visits), pages.path, settings, sessions, now, earlier=earlier, refit=refit
    )
    return plan | {"next_id": next_id}


@Cached
def sketch_sessions(out: Path, visits: Step, pages: Step, plan: Step) -> dict[str, Any]:
    """Sketch one partition's newly closed sessions."""
    from topictrail.shop import session_themes

    return session_themes.sketch_sessions(out, visits.path, pages.path, plan.path)


@Cached
def update_themes(out: Path, plan: Step, sketches: list[Step], now: datetime) -> dict[str, Any]:
    """Merge the sketches into the themes."""
    from topictrail.shop import session_themes

    return session_themes.update_themes(out, plan.path, paths(sketches), next_id=plan.facts["next_id"], now=now)


@Cached
def label_sessions(out: Path, visits: Step, pages: Step, themes: Step) -> None:
    """Give each of one partition's sessions its current theme."""
    from topictrail.shop import session_themes

    session_themes.label_sessions(out, visits.path, pages.path, themes.path)
