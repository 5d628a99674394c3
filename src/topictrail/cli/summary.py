"""What the terminal shows at the end of a run."""

from collections.abc import Iterator
from typing import Any

from topictrail.report.artifacts import Artifacts
from topictrail.report.ledgers import order_ledger_sentence
from topictrail.report.wording import counted
from topictrail.workspace.release import Release, RunOutcome
from topictrail.workspace.summary import ShopSummary

_MOST_TOPICS = 8


def describe_run(outcome: RunOutcome) -> Iterator[str]:
    path, is_new, setting_changes, _, copied = outcome
    yield from setting_changes
    summary, tables = Release(path).summary, Artifacts.load(path / "artifacts.json").tables
    counts = ", ".join(counted(count, name) for name, count in summary.counts.items())
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in summary.rows.dropped.items())
    number = summary.release
    yield f"Release {number}: {counts}" if is_new else f"Nothing new. Release {number} stands: {counts}"
    yield f"Rows: {summary.rows.read:,} read, {summary.rows.kept:,} kept" + (f"; dropped {dropped}" if dropped else "")
    if summary.kind == "shop" and (orders := order_ledger_sentence(summary)):
        yield orders
    if summary.kind == "shop":
        yield from _intents(summary, tables["intents"].rows if "intents" in tables else [])
    elif rows := tables["themes"].rows if "themes" in tables else []:
        yield f"\nThemes{_of_all(rows)}\n   id  share  name"
        yield from (f"  {row['theme']:>3}  {row['share']:>5.0%}  {row['name']}" for row in rows[:_MOST_TOPICS])
    yield ""
    yield from (f"- {row['finding']}" for row in tables["findings"].rows)
    yield from (f"- {row['change']}" for row in (tables["changes"].rows if is_new else []))
    latest = path.parents[1] / "latest"
    yield f"\nReport: {latest / 'report.html'}\nTables: {latest}"
    yield from filter(None, [copied])


def _intents(summary: ShopSummary, rows: list[dict[str, Any]]) -> Iterator[str]:
    if rows:
        currency = f" in {summary.currency}" if summary.currency else ""
        yield f"\nIntents, by revenue{currency}{_of_all(rows)}\n   id   sessions   orders     revenue  name"
    for row in sorted(rows, key=lambda row: (row["revenue"] or 0, row["orders"]), reverse=True)[:_MOST_TOPICS]:
        revenue = "" if row["revenue"] is None else f"{row['revenue']:,.0f}"
        yield f"  {row['intent']:>3}  {row['sessions']:>9,}  {row['orders']:>7,}  {revenue:>10}  {row['name']}"


def _of_all(rows: list[dict[str, Any]]) -> str:
    return f" (the first {_MOST_TOPICS} of {len(rows)})" if len(rows) > _MOST_TOPICS else ""
