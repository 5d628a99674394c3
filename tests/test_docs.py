"""The manual's commands and examples run, and what it says of settings and tables is so."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

from support import ROOT, command, documents
from topictrail import open_release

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
    for name in ("logs", "orders.csv"):
        (tmp_path / name).symlink_to(tmp_path / "topictrail-demo/simulated" / name)
    documents("tents", 50).vstack(documents("stoves", 50)).write_csv("reviews.csv")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", "".join(examples("sh"))], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.returncode == 0, done.stderr
    assert 'purchase_url = "^/checkout/complete"' in done.stdout
    assert len((tmp_path / "audience.csv").read_text().splitlines()) == 501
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
