"""A first `topictrail run` on some logs, beside Polars merely parsing them."""

from benchmarks.timing import PLAIN, TOPICTRAIL, measured, ratio, size_of, table
from topictrail import open_release

STAGES = {
    "Reading": "read-files read-catalogue",
    "Splitting URLs": "split-urls",
    "Sessions to counts": (
        "link-logins split-sessions find-orders build-sequences pad-sequences "
        "find-common-activities count-activities take-snapshot find-ad-refusals"
    ),
    "Intents": "measure-fit fit-intents label-sequences describe-sessions",
    "Themes": "plan-themes sketch-sessions update-themes label-sessions",
    "Backtest and training": "backtest train-predictor",
    "Items": "count-item-views train-item-ranker fit-recommender index-histories",
    "Scoring": "score-visitors",
    "Findings and report": "tabulate-funnel find-trends describe-journeys count-searches publish",
}


def first_run(folder, *options):
    """Run on `folder`/logs into `folder`/workspace. Returns the seconds, and two tables about the run."""
    logs, workspace = folder / "logs", folder / "workspace"
    parsing, _ = measured(*PLAIN, "parse", logs, folder / "parsed.parquet")
    seconds, memory = measured(*TOPICTRAIL, "run", logs, "-w", workspace, "--orders", folder / "orders.csv", *options)
    summary = open_release(workspace).summary
    stages = {name: sum(summary["seconds"].get(task, 0.0) for task in own.split()) for name, own in STAGES.items()}
    stages["Start-up and the rest"] = seconds - sum(stages.values())
    totals = {
        "Lines": f"{summary['rows']['read']:,}",
        "Visitors": f"{summary['visitors']:,}",
        "Logs (GB)": size_of(logs),
        "Polars parsing (s)": parsing,
        "topictrail (s)": seconds,
        "Against parsing": ratio(seconds / parsing),
        "Its reading and splitting": ratio((stages["Reading"] + stages["Splitting URLs"]) / parsing),
        "Peak memory (GB)": memory,
        "Workspace (GB)": size_of(workspace),
    }
    return seconds, "\n\n".join(table("|".join(row), [row.values()]) for row in (totals, stages))
