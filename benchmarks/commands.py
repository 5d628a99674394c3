"""Every command and Python call that uses a workspace."""

import polars as pl

import topictrail
from benchmarks.timing import TOPICTRAIL, measured, table, timed


def shop_commands(workspace, logs, scratch):
    visitor = topictrail.open_release(workspace).scan("orders").head(1).collect()["visitor"][0]
    one_file = sorted(logs.iterdir())[-1]
    event = pl.DataFrame(
        {"user_id": ["ann"], "timestamp": ["2026-03-01 10:00"], "event": ["view"], "url": ["/c/tents"]}
    )
    calls = {
        "`score_events`, one event": lambda: topictrail.score_events(event, workspace),
        "`recommend`, one event": lambda: topictrail.recommend(event, workspace),
        "`audience`, the top 1,000": lambda: topictrail.audience(workspace, top=1000),
        "`open_release`, and all scores": lambda: topictrail.open_release(workspace)["scores"],
    }
    commands = {
        "`run`, with nothing new": ["run", logs],
        "`inspect`, all logs": ["inspect", logs],
        "`score`, one file": ["score", one_file, "--to", scratch / "scores.parquet"],
        "`recommend`, one file": ["recommend", one_file, "--to", scratch / "items.parquet"],
        "`audience`, everyone": ["audience", "--to", scratch / "audience.csv"],
        "`name`": ["name", "theme", 0, "A name"],
        "`rollback`": ["rollback"],
        "`forget`": ["forget", visitor],
    }
    return _timed(workspace, calls, commands)


def document_commands(workspace, documents, scratch):
    texts, release = pl.read_parquet(documents).head(1000), topictrail.open_release(workspace)
    texts.write_parquet(scratch / "texts.parquet")
    first, second, third = release["themes"].sort("share", descending=True)["theme"][:3]
    calls = {"`label`, 1,000 texts": lambda: release.label(texts), "`similar`": lambda: release.similar(texts["id"][0])}
    commands = {
        "`label`, 1,000 texts": ["label", scratch / "texts.parquet", "--to", scratch / "labels.csv"],
        "`similar`": ["similar", texts["id"][0]],
        "`theme merge`": ["theme", "merge", second, third],
        "`theme split`": ["theme", "split", first],
        "`forget --document`": ["forget", "--document", texts["id"][0]],
    }
    return _timed(workspace, calls, commands)


def _timed(workspace, calls, commands):
    rows = [(f"Python: {name}", timed(call, 2)[0], "") for name, call in calls.items()]
    rows += [(name, *measured(*TOPICTRAIL, *arguments, "-w", workspace)) for name, arguments in commands.items()]
    return table("Command|Seconds|Peak memory (GB)", rows)
