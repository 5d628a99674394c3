"""What is new in public collections."""

import polars as pl
import pytest
from sklearn.metrics import normalized_mutual_info_score

from topictrail import track_themes
from topictrail.api.naming import name_topic
from topictrail.report.findings import findings
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import Release


def collection(data, name):
    return pl.read_parquet(data / f"documents/{name}.parquet").sample(fraction=1, shuffle=True, seed=7)


@pytest.mark.parametrize(
    ("name", "is_planted", "words"),
    [
        ("bbc", pl.col("label") == "politics", "labour election blair party"),
        ("reuters", pl.col("text").str.contains("(?i)coffee"), "coffee"),
        ("reviews", pl.col("text").str.contains("(?i)capo"), "capo"),
    ],
)
def test_a_planted_twentieth_is_named_and_more_of_the_same_is_not(server, data, tmp_path, name, is_planted, words):
    rows = collection(data, name)
    usual, planted = rows.filter(~is_planted).head(6000), rows.filter(is_planted)
    first, second, third = usual.tail(-len(usual) // 2), *usual.head(len(usual) // 2).iter_slices(-(-len(usual) // 4))
    track_themes(first, tmp_path / "w")
    release = track_themes(second, tmp_path / "w")
    assert release.summary["since"]["themes"]["born"] == []
    assert release["document_themes"].tail(len(second))["theme"].count() >= 0.85 * len(second)
    release = track_themes([third, planted.head(len(third) // 19)], tmp_path / "w")
    leading = findings(Release(release.path))[0]
    assert leading.startswith("New theme") and any(word in leading for word in words.split())


def test_business_stories_do_not_take_over_a_named_theme(server, data, tmp_path):
    rows, is_business = collection(data, "bbc"), pl.col("label") == "business"
    first = track_themes(rows.filter(~is_business), tmp_path / "w", themes=10)
    named = first["theme_terms"].filter(term="iaaf")["theme"][0]
    name_topic(Workspace.at(tmp_path / "w"), "theme", named, "Athletics and doping")
    release = track_themes(rows.filter(is_business), tmp_path / "w")
    own = release["document_themes"].filter(theme=named).join(rows, left_on="document", right_on="id")
    assert own.select((pl.col("label") == "sport").mean()).item() > 0.9


def test_auto_finds_six_subjects_in_300_reviews(server, data, tmp_path):
    words, text = ["capo", "tuner", "strap", "cable", "picks", "microphone"], pl.col("text").str.to_lowercase()
    rows = collection(data, "reviews").with_columns(subject=text.str.extract_many(words).list.unique())
    rows = (
        rows.filter(pl.col("subject").list.len() == 1)
        .explode("subject")
        .group_by("subject", maintain_order=True)
        .head(50)
    )
    themes = track_themes(rows, tmp_path / "w")["document_themes"]["theme"]
    assert themes.drop_nulls().n_unique() == 6
    assert normalized_mutual_info_score(rows["subject"], themes.fill_null(-1)) > 0.8


def test_octobers_rises_are_shown_with_their_true_shares(server, data, tmp_path):
    rows = collection(data, "reuters").filter(pl.col("time").dt.month() >= 6)
    release = track_themes(rows, tmp_path / "w")
    iran = release["trends"].filter(name="iranian").row(0, named=True)
    shares = rows.group_by(pl.col("time").dt.month()).agg(pl.col("text").str.contains(r"(?i)\biranian\b").mean())
    assert (iran["before"], iran["after"]) == pytest.approx(tuple(shares.sort("time")["text"]), rel=0.03)
    assert "<bdi>iranian</bdi>" in (release.path / "report.html").read_text("utf-8")
