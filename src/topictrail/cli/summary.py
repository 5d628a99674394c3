"""What the terminal shows at the end of a run."""

from collections.abc import Iterator

from topictrail.report.artifacts import Artifacts
from topictrail.report.ledgers import order_ledger_sentence
from topictrail.report.wording import counted
from topictrail.workspace.release import Release, RunOutcome

_MOST_TOPICS = 8
_HEADINGS = {"intent": "Intents, by share of buyers' visits", "theme": "Themes"}


def describe_run(outcome: RunOutcome) -> Iterator[str]:
    path, is_new, setting_changes, _ = outcome
    yield from setting_changes
    summary, tables = Release(path).summary, Artifacts.load(path / "artifacts.json").tables
    counts = ", ".join(counted(count, name) for name, count in summary.counts.items())
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in summary.rows.dropped.items())
    number = summary.release
    yield f"Release {number}: {counts}" if is_new else f"Nothing new. Release {number} stands: {counts}"
    yield f"Rows: {summary.rows.read:,} read, {summary.rows.kept:,} kept" + (f"; dropped {dropped}" if dropped else "")
    if summary.kind == "shop" and (orders := order_ledger_sentence(summary)):
        yield orders
    for topic, heading in _HEADINGS.items():
        if rows := tables[f"{topic}s"].rows if f"{topic}s" in tables else []:
            yield f"\n{heading}" + (f" (the largest {_MOST_TOPICS} of {len(rows)})" if len(rows) > _MOST_TOPICS else "")
            yield "   id  share  name"
            yield from (f"  {row[topic]:>3}  {row['share']:>5.0%}  {row['name']}" for row in rows[:_MOST_TOPICS])
    yield ""
    yield from (f"- {row['finding']}" for row in tables["findings"].rows)
    yield from (f"- {row['change']}" for row in (tables["changes"].rows if is_new else []))
    latest = path.parents[1] / "latest"
    yield f"\nReport: {latest / 'report.html'}\nTables: {latest}"
