"""Which of a themes run's files go into its release, and what its summary says."""

from topictrail.workspace.release import Draft, changes, theme_tables
from topictrail.workspace.steps import Step


def draft_release(corpus: Step, counts: Step, themes: Step) -> Draft:
    kept, dropped, fitted = corpus.facts["documents"], corpus.facts["dropped"], themes.facts
    summary = {
        "rows": {"read": kept + sum(dropped.values()), "kept": kept, "dropped": dropped},
        "documents": kept,
        "themes": len(fitted["ids"]),
        "languages": counts.facts["languages"],
        "changes": {"themes": changes(themes)},
        "choices": {"themes": fitted["choice"]},
        "notes": [],
    }
    tables = theme_tables(themes) | {
        name: [themes / f"{name}.parquet"] for name in ("document_themes", "theme_examples")
    }
    return Draft(tables, [corpus, counts, themes], summary, {"next_ids": {"theme": fitted["next_id"]}})
