"""What the terminal shows at the end of a run."""

import re
from pathlib import Path

from topictrail.wording import counted
from topictrail.workspace.atomic import read_json
from topictrail.workspace.release import Release

_MOST_TOPICS = 8


def say(text: str) -> None:
    """A log's text may hold escape codes, which a terminal would obey."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text))


def print_summary(path: Path, is_new: bool) -> None:
    summary, artifacts = Release(path).summary, read_json(path / "artifacts.json")
    rows = summary["rows"]
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in rows["dropped"].items())
    counts = ", ".join(
        counted(summary[name], name) for name in ("visitors", "sessions", "orders", "documents") if name in summary
    )
    lines = [
        f"Release {summary['release']}: {counts}"
        if is_new
        else f"Nothing new. Release {summary['release']} stands: {counts}"
    ]
    lines.append(f"Rows: {rows['read']:,} read, {rows['kept']:,} kept" + (f"; dropped {dropped}" if dropped else ""))
    for topic in ("intent", "theme"):
        if table := artifacts.get(f"{topic}s", {}).get("rows"):
            lines += [
                "",
                ("Intents, by share of buyers' visits" if topic == "intent" else "Themes")
                + (f" (the largest {_MOST_TOPICS} of {len(table)})" if len(table) > _MOST_TOPICS else ""),
                "   id  share  name",
            ]
            lines += [f"  {row[topic]:>3}  {row['share']:>5.0%}  {row['name']}" for row in table[:_MOST_TOPICS]]
    lines += ["", *(f"- {row['finding']}" for row in artifacts["findings"]["rows"])]
    latest = path.parents[1] / "latest"
    say("\n".join([*lines, "", f"Report: {latest / 'report.html'}", f"Tables: {latest}"]))
