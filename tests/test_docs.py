"""The manual's commands and examples run, and what it says of settings and tables is so."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import polars as pl

from support import ROOT, command, documents
from topictrail import measure, open_release

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    return [
        block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]


def test_the_demo_and_every_example_run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, leak, channel, rise, *others = re.findall(r"^- (.*)", command("demo").stdout, re.MULTILINE)
    assert re.match("“kayaks.* in the checkout", leak)
    assert channel.startswith("Email brings “boots")
    assert re.match("The intent “ropes.* rose", rise)
    assert (open_release("topictrail-demo").summary["notes"], len(others)) == ([], 3)
    simulated, logs = tmp_path / "topictrail-demo/simulated", tmp_path / "logs"
    for name in ("orders.csv", "contacts.csv"):
        (tmp_path / name).symlink_to(simulated / name)
    documents("tents", 50).vstack(documents("stoves", 50)).with_columns(rating=5).write_csv("reviews.csv")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    days, (first, *rest), said = sorted((simulated / "logs").iterdir()), examples("sh"), ""
    logs.mkdir()
    # The README's campaign is sent some days before the logs end.
    for files, script in ((days[:-1], first), (days[-1:], "".join(rest))):
        for path in files:
            shutil.copy(path, logs)
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        said += done.stdout
    assert 'purchase_url = "^/checkout/complete"' in said
    sent, result = pl.read_csv("spring.csv"), measure("shop", "spring")
    assert (len(sent), set(sent["opt_in"]), len(pl.read_csv("audience.csv"))) == (2800, {"yes"}, 500)
    orders = pl.read_csv("orders.csv", try_parse_dates=True)
    orders = orders.filter(
        pl.col("timestamp").is_between(*(datetime.fromisoformat(result[end]) for end in ("start", "end")))
    )
    # The simulator numbers an order and its buyer's cookie alike.
    theirs = orders.filter(
        (pl.col("order_id").str.slice(1).cast(int) + 100_000).is_in(sent["visitor"].str.slice(1).cast(int).implode())
    )
    assert (result["treated"]["buyers"], result["treated"]["revenue"]) == (len(theirs), theirs["revenue"].sum())
    assert (result["is_open"], result["verdict"] in said) == (False, True)
    for example in examples("python"):
        exec(example, {})

    described = dict(
        re.findall(r"^\| `(\w+)` \|[^|]+\|([^|]+)\|$", (ROOT / "docs/tables.md").read_text("utf-8"), re.MULTILINE)
    )
    described["recent_drop_offs"] = described["intent_drop_offs"]
    for release in map(open_release, ("shop", "reviews")):
        for table in release.tables:
            assert set(release[table].columns) <= set(re.findall(r"`(\w+)`", described[table])), table


def test_the_settings_page_is_current():
    assert runpy.run_path(ROOT / "docs/generate_settings.py")["page"]() == (ROOT / "docs/settings.md").read_text(
        "utf-8"
    )


def test_links_lead_somewhere():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text("utf-8"))]
    assert [target for page, target in links if not (page.parent / target).exists()] == []
