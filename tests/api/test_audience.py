import polars as pl
import pytest

from support import command, save, write
from topictrail import InputError, open_release, track_intents
from topictrail.api.audience import build_audience
from topictrail.api.selection import Selection
from topictrail.workspace.folder import Workspace


def test_an_audience_is_ranked_filtered_and_keeps_its_holdout(shop, tmp_path):
    workspace, release = Workspace.at(shop), open_release(shop)
    everyone = build_audience(workspace, Selection())
    recent = release["orders"].filter(pl.col("time") > release["scores"]["as_of"].max() - pl.duration(days=7))
    assert set(everyone["visitor"]) == set(release["scores"]["visitor"]) - set(recent["visitor"])
    assert everyone["purchase_probability"].is_sorted(descending=True)
    assert 0.07 < everyone["holdout"].mean() < 0.13

    tents = build_audience(workspace, Selection(category="Tents", top=50, min_probability=0.001))
    assert (tents["category"].unique().item(), len(tents.join(everyone, on=["visitor", "holdout"]))) == ("tents", 50)
    for lines in (tents["visitor"].head(2), ["Name;User ID", *("Pat;" + tents["visitor"].head(2))]):
        rest = build_audience(workspace, Selection(category="tents", suppress=write(tmp_path / "no.csv", *lines)))
        assert rest["visitor"][0] == tents["visitor"][2]
    assert build_audience(workspace, Selection(intent=2))["intent"].unique().item() == 2
    with pytest.raises(InputError, match="The commonest are: tents"):
        build_audience(workspace, Selection(category="yachts"))


def test_exported_text_is_never_a_formula(shop, tmp_path):
    write(tmp_path / "new.csv", "user_id,timestamp,event,url", "=1+1,2026-03-03 10:00,view,/c/kayaks")
    assert command("score", tmp_path / "new.csv", "-w", shop, "--to", tmp_path / "scores.csv").returncode == 0
    assert pl.read_csv(tmp_path / "scores.csv").select("visitor", "category").rows() == [("'=1+1", "kayaks")]


def test_a_category_that_is_never_the_dearest_line_has_its_audience(server, events, tmp_path):
    """Everyone who buys a tent buys pegs with it, which no page shows."""
    pegs = events.filter(event="purchase", category="tents").with_columns(category=pl.lit("pegs"), revenue=1.0)
    release = track_intents(save(events.vstack(pegs), tmp_path / "e.parquet"), tmp_path / "w", intents=5)
    assert "pegs" not in release["orders"]["category"]
    audience = build_audience(Workspace.at(tmp_path / "w"), Selection(category="pegs", exclude_buyers_days=0))
    assert pegs["user_id"].is_in(audience["visitor"].implode()).mean() > 0.8


def test_a_suppression_list_says_how_many_it_matched_and_stops_if_none(shop, tmp_path):
    def export(*ids, force=()):
        return command(
            "audience", "-w", shop, "--to", tmp_path / "a.csv", "--suppress", write(tmp_path / "no.csv", *ids), *force
        )

    refused = export("email", "pat@example.com")
    assert (refused.returncode, "none of its ids" in refused.stderr, (tmp_path / "a.csv").exists()) == (1, True, False)
    assert "matched 0 visitors" in export("pat@example.com", force=["--force"]).stdout
    assert "matched 2 visitors" in export("u1", "u2", "nobody").stdout
