"""Themes of a growing collection."""

from datetime import date, timedelta

import pandas as pd
import polars as pl
import pytest

from support import SUBJECTS, at, documents, everything_in, invoke, save, theme_of, write
from topictrail import InputError, open_release, track_themes
from topictrail.api.naming import name_topic
from topictrail.report.findings import findings
from topictrail.service.themes import ThemeAnswers
from topictrail.workspace.folder import Workspace
from topictrail.workspace.release import Release


def test_a_new_subject_is_born_and_old_ids_and_names_stay(add, tmp_path):
    first = add(documents("tents", 100), documents("stoves", 100), themes=2)
    name_topic(Workspace.at(tmp_path / "w"), "theme", theme_of(first, "stoves"), "Camp cooking")
    assert add(documents("tents", 100, 100), documents("stoves", 100, 100)).summary["since"]["themes"]["born"] == []
    for release in (add(documents("kayaks", 300)), track_themes([], tmp_path / "w", refit=True)):
        assert [theme_of(release, subject) for subject in ("tents", "stoves", "kayaks")] == [
            theme_of(first, "tents"),
            theme_of(first, "stoves"),
            2,
        ]
        assert release["themes"].filter(name="Camp cooking")["theme"].item() == theme_of(first, "stoves")
    assert release.summary["since"]["themes"]["agreement"] > 0.99
    assert release["theme_history"]["change"].to_list() == ["born"] * 3


def test_a_faded_theme_retires_and_its_id_is_not_reused(add):
    first = add(
        *(documents(subject, 100, time=at("10:00", 1)) for subject in ("tents", "stoves", "boots")),
        themes=3,
        half_life_days=2,
    )
    faded = add(*(documents(subject, 100, 100, at("10:00", 20)) for subject in ("tents", "boots")))
    assert faded.summary["since"]["themes"]["retired"] == [theme_of(first, "stoves")]
    back = add(documents("kayaks", 100, time=at("10:00", 21)))
    assert back.summary["since"]["themes"]["born"] == [3]


def test_a_new_word_joins_a_theme_and_a_rare_one_adds_up(add):
    add(
        documents("tents", 60),
        documents("stoves", 60),
        pl.DataFrame({"id": ["once"], "text": ["tent bivouac"]}),
        themes=2,
    )
    release = add(
        documents("tents", 200, 100, extra="hammock"), pl.DataFrame({"id": ["twice"], "text": ["tent bivouac"]})
    )
    assert "hammock" in release["theme_terms"].filter(theme=theme_of(release, "tents"))["term"]
    assert "bivouac" in pl.read_parquet(release.path / "models/themes/terms.parquet")["term"]
    answers = ThemeAnswers(Release(release.path))
    assert answers.of_text("Tent peg!").theme == theme_of(release, "tents")
    assert answers.of_text("").theme is answers.of_text("zzqx").theme is None


def test_ids_are_kept_and_a_repeated_document_never_counts_twice(add):
    ours = pl.DataFrame({"id": ["007", "008", "009"], "text": ["tent peg", "", "gas stove"]})
    first = add(documents("tents", 40), documents("stoves", 40), ours, themes=2)
    assert first["document_themes"].tail(3).select("document", "theme").rows() == [
        ("007", theme_of(first, "tents")),
        ("008", None),
        ("009", theme_of(first, "stoves")),
    ]
    repeated = add(ours.head(1))
    assert repeated["document_themes"].equals(first["document_themes"])
    replaced = add(ours.head(1).with_columns(text=pl.lit("kettle flame")))
    assert theme_of(replaced, "007") == theme_of(first, "stoves")
    assert replaced.summary["rows"] == {"read": 85, "kept": 83, "dropped": {"repeated": 1, "replaced": 1}}


def test_a_row_of_totals_is_no_document(add):
    rows = [("total", "tent peg", "2026-03-03"), ("Totals:", "80", "n/a days"), ("Grand Total", "", "")]
    last = pl.DataFrame(rows, ["id", "text", "time"], orient="row")
    release = add(documents("tents", 40, time="2026-03-01"), documents("stoves", 40, time="2026-03-02"), last, themes=2)
    assert release.summary["rows"] == {"read": 83, "kept": 81, "dropped": {"row of totals": 2}}
    assert theme_of(release, "total") == theme_of(release, "tents")


def test_a_theme_that_is_wider_than_its_leading_terms_is_called_loose(add):
    others = " ".join(f"gear{letter}{other}" for letter in "abcdefghij" for other in "klmnopqrst")
    texts = pl.concat([documents("tents", 150, extra=others), documents("stoves", 60)])
    release = add(texts, themes=2)
    tents = release["themes"].sort("documents")["theme"][-1]
    leading = set(release["theme_terms"].filter(theme=tents).sort("weight")["term"].tail(3))
    own = texts.filter(release["document_themes"]["theme"] == tents)["text"]
    share = sum(not leading.isdisjoint(text.split()) for text in own) / len(own)
    assert release.summary["loose_themes"] == {str(tents): round(share, 4)}
    assert f"is a loose theme: only {share:.0%} of its documents" in (release.path / "report.html").read_text("utf-8")


def test_touching_an_old_file_does_not_undo_a_replacement(add, tmp_path):
    first = add(documents("tents", 20), documents("stoves", 20), themes=2)
    add(pl.DataFrame({"id": ["tents-7"], "text": ["kettle flame"]}))
    (tmp_path / "0.csv").touch()
    assert theme_of(track_themes(tmp_path / "0.csv", tmp_path / "w"), "tents-7") == theme_of(first, "stoves")


def test_a_late_document_counts_under_its_own_day(add):
    add(documents("tents", 30, time=at("10:00", 2)), documents("stoves", 30, time=at("10:00", 4)), themes=2)
    shares = add(documents("tents", 1, 99, at("09:00", 2)))["theme_shares"]
    assert shares.select("day", "documents").rows() == [(date(2026, 3, 2), 31), (date(2026, 3, 4), 30)]


def test_auto_finds_the_planted_number_and_gives_its_evidence(add):
    choice = add(*(documents(subject, 150) for subject in ("tents", "stoves", "kayaks"))).summary["choices"]["themes"]
    assert choice["chosen"] == 3
    assert choice["agreement"]["3"] > 0.95 > choice["agreement"]["6"]


def test_text_files_of_one_name_in_two_folders_are_two_documents(server, tmp_path):
    for subject in ("tents", "stoves"):
        (tmp_path / subject).mkdir()
        for number, text in enumerate(documents(subject, 5)["text"]):
            (tmp_path / subject / f"{number}.txt").write_text(text, "utf-16" if number else "utf-8")
        release = track_themes(tmp_path / subject, tmp_path / "w", themes=1)
    assert release["document_themes"]["document"].gather([0, 5]).to_list() == ["0.txt", "stoves/0.txt"]
    assert track_themes([tmp_path / "tents", tmp_path / "stoves"], tmp_path / "w").summary["documents"] == 10


def test_bags_of_words_and_other_column_names(server, tmp_path):
    write(tmp_path / "vocab.toy.txt", "the", "peg", "gas", "pan")
    bag = write(tmp_path / "docword.toy.txt.gz", "4", "4", "5", "1 1 2", "1 2 1", "2 3 1", "2 4 3", "4 1 1")
    release = track_themes(bag, tmp_path / "bag", themes=2, update="exemplar")
    assert release["document_themes"].select("document", pl.col("theme").is_null()).rows() == [
        ("1", False),
        ("2", True),
        ("3", True),
        ("4", False),
    ]
    documents("tents", 9).rename({"id": "Ticket", "text": "Note"}).write_ndjson(tickets := tmp_path / "tickets.jsonl")
    with pytest.raises(InputError, match="no column holds the id"):
        track_themes(tickets, tmp_path / "w")
    with pytest.raises(InputError, match="too few for these themes"):
        track_themes(tickets, tmp_path / "w", columns={"id": "Ticket", "text": "Note"}, themes=50)


def test_replaced_documents_call_for_a_refit_only_once_they_are_many(add):
    first = add(documents("tents", 150), documents("stoves", 150), themes=2)
    rewritten = documents("stoves", 30, 500).with_columns(id=documents("tents", 30)["id"])
    assert add(rewritten.head(2)).summary["refits"] == {}
    release = add(rewritten, force=True)
    assert release.summary["refits"] == {"themes": "stored documents were corrected or removed"}
    assert release["topic_moves"].rows() == [("theme", theme_of(first, "tents"), theme_of(first, "stoves"), 28)]
    assert add(documents("tents", 5, 900)).summary["refits"] == {}


def test_one_wrong_date_does_not_fade_the_collection(add):
    add(*(documents(subject, 100, time=at("10:00", 1)) for subject in ("tents", "stoves")), themes=2, half_life_days=5)
    add(documents("tents", 1, 500, at("10:00", 1).replace(year=2062)))
    assert add(documents("tents", 9, 600, at("10:00", 2)))["theme_history"]["change"].to_list() == ["born"] * 2


def dated(subject, count, start, day):
    return documents(subject, count, start, at("10:00", day))


def usual(start, day, count=100):
    return pl.concat([dated(subject, count, start, day) for subject in ("tents", "stoves")])


def test_two_small_subjects_are_born_at_once_and_lead_the_report(add):
    add(usual(0, 1, 300), themes=2)
    release = add(usual(300, 2, 180), dated("boots", 20, 0, 2), dated("kayaks", 20, 0, 2))
    assert {theme_of(release, "boots"), theme_of(release, "kayaks")} == {2, 3}
    assert [sentence.partition("”. ")[2] for sentence in findings(Release(release.path))[:2]] == [
        "It has 20 of the 400 documents just added (5.0%)."
    ] * 2
    assert "boots-" in (release.path / "report.html").read_text("utf-8").split('id="new"')[1].split('id="themes"')[0]
    assert add(usual(500, 3), dated("boots", 5, 20, 3)).summary["new_subjects"] == []


def test_strays_have_no_theme_until_enough_have_gathered(add, tmp_path):
    add(usual(0, 1), themes=2)
    release = add(usual(100, 2, 30), strays := dated("kayaks", 5, 0, 2))
    assert theme_of(release, "kayaks") is None
    assert release.label(strays)["theme"].to_list() == [None] * 5
    assert ThemeAnswers(Release(release.path)).of_text(strays["text"][0]).themes == []
    assert theme_of(add(usual(130, 3, 30), dated("kayaks", 5, 5, 3)), "kayaks") == 2


def test_a_theme_that_drifts_into_another_subject_loses_its_id_and_name(add, tmp_path):
    first = add(usual(0, 1, 30), themes=2)
    name_topic(Workspace.at(tmp_path / "w"), "theme", theme_of(first, "tents"), "Tents")
    words = [*SUBJECTS["tents"].split(), *SUBJECTS["boots"].split()]
    texts = [" ".join(words[place // 60 :][:10]) for place in range(660)]
    # Each text is nearly like those before it, so no batch has a new subject.
    for start in range(0, 660, 110):
        release = add(pl.DataFrame({"id": range(start, start + 110), "text": texts[start : start + 110]}))
    last = release["document_themes"]["theme"][-1]
    assert release["themes"].filter(theme=last)["name"].item() != "Tents"


def test_corrections_outlast_updates_and_refits_and_can_be_rolled_back(add, tmp_path):
    subjects, workspace = ("tents", "stoves", "boots"), tmp_path / "w"
    first = add(*(documents(subject, 60) for subject in subjects), themes=3)
    tents, stoves, boots = (theme_of(first, subject) for subject in subjects)
    name_topic(Workspace.at(workspace), "theme", tents, "Camping")
    assert f"Theme {tents} has taken in {stoves}." in invoke("theme", "merge", tents, stoves, "-w", workspace).stdout
    add(documents("stoves", 40, 60), stop_words="Sole")
    merged = track_themes([], workspace, refit=True)
    assert [theme_of(merged, subject) for subject in subjects] == [tents, tents, boots]
    assert merged["themes"].filter(theme=tents).select("name", "documents").row(0) == ("Camping", 160)
    assert "sole" not in merged["theme_terms"]["term"]

    assert invoke("theme", "split", tents, "-w", workspace).returncode == 0
    assert {theme_of(open_release(workspace), subject) for subject in subjects} == {3, 4, boots}
    invoke("rollback", "-w", workspace)
    assert theme_of(add(documents("stoves", 5, 100)), "stoves") == tents
    assert "no theme 9. The themes are" in invoke("theme", "split", 9, "-w", workspace).stderr


def test_a_split_finds_the_two_subjects_of_one_theme_and_lasts(add, tmp_path):
    shared = "camp " * 8
    first = add(
        documents("tents", 60, extra=shared), documents("stoves", 60, extra=shared), documents("boots", 120), themes=2
    )
    track_themes([], tmp_path / "w", split=theme_of(first, "tents"))
    add(documents("boots", 30, 120))
    release = track_themes([], tmp_path / "w", refit=True)
    assert {theme_of(release, "tents"), theme_of(release, "stoves")} == {2, 3}
    assert release["themes"]["theme"].to_list() == [theme_of(first, "boots"), 2, 3]


def test_trends_are_true_of_their_dates_and_have_examples(add):
    rows = pl.concat(
        [
            *(usual(10 * day, day, 10) for day in range(1, 29)),
            dated("stoves", 150, 900, 27).with_columns(pl.col("text") + " recall"),
        ]
    )
    release = add(rows, themes=2)
    trends = release["trends"]
    for trend in (trends.filter(id=theme_of(release, "stoves")), trends.filter(name="recall")):
        (trend,) = trend.to_dicts()
        has = (
            pl.col("text").str.contains("recall") if trend["kind"] == "term" else pl.col("id").str.starts_with("stoves")
        )
        for share, first, last in (("before", "before_start", "before_end"), ("after", "start", "end")):
            within = rows.filter(pl.col("time").dt.date().is_between(trend[first], trend[last]))
            assert trend[share] == pytest.approx(within.select(has.mean()).item())
    assert not [name for name in trends["name"] if name.startswith("filler")]
    assert release["trend_examples"].filter(term="recall")["text"].str.contains("recall").to_list() == [True] * 2
    assert "rose from 50% of documents (1 Mar to 21 Mar 2026) to 76% (22 Mar" in findings(Release(release.path))[0]


def test_ids_that_would_replace_unrelated_documents_are_refused(add, tmp_path):
    first = add(ours := usual(0, 1, 30), themes=2)
    with pytest.raises(InputError, match="replace 60 documents with unrelated texts"):
        add(ours.with_columns(documents("kayaks", 60)["text"]))
    with pytest.raises(InputError, match="replace 30 documents with unrelated texts"):
        add(documents("kayaks", 30), documents("boots", 30).with_columns(documents("kayaks", 30)["id"]))
    assert open_release(tmp_path / "w").number == first.number
    assert add(ours.with_columns(pl.col("text") + " (edited)")).summary["rows"]["dropped"] == {"replaced": 60}


def test_kept_columns_show_themes_by_them_and_are_erased_with_their_document(add, tmp_path):
    rows = usual(0, 1, 40).with_columns(
        Rating=pl.Series([5, 4] * 20 + [1, 2] * 20), shop=pl.Series(["zqzqz"] + ["web"] * 39 + ["app"] * 40)
    )
    with pytest.raises(InputError, match="name it in `by`"):
        add(rows, columns={"rating": "Rating"})
    add(rows, themes=2)
    with pytest.raises(InputError, match="no table has a column 'stars'"):
        track_themes([], tmp_path / "w", by="stars")
    release = track_themes([], tmp_path / "w", by=["rating", "shop"])
    assert release.summary["rows"]["read"] == 80
    assert release["document_themes"]["rating"].equals(rows["Rating"])
    stoves = theme_of(release, "stoves")
    assert release["theme_breakdown"].filter(theme=stoves).select("column", "value", "documents", "share").rows() == [
        ("rating", "1", 20, 1), ("rating", "2", 20, 1), ("shop", "app", 40, 1)
    ]  # fmt: skip
    said = " ".join(findings(Release(release.path)))
    assert "The mean rating is 1.50 in the 40 documents of" in said
    assert "is 100% of the 40 documents whose shop is “app”, against 0% of those with another." in said
    invoke("forget", "--document", "tents-0", "-w", tmp_path / "w")
    assert b"zqzqz" not in everything_in(tmp_path / "w")


def test_frames_go_in_and_label_and_similar_change_nothing(server, tmp_path):
    rows, workspace = usual(0, 1, 30), tmp_path / "w"
    twin = rows.head(1).with_columns(id=pl.lit("twin"))
    release = track_themes([pd.DataFrame(rows.to_dict(as_series=False)).set_index("id"), twin], workspace, themes=2)
    assert release["document_themes"]["time"].unique().item() == at("10:00", 1)
    assert release.similar("tents-0", top=1).select("document", pl.col("similarity").round(3)).rows() == [("twin", 1)]
    assert invoke("similar", "twin", "--top", 1, "-w", workspace).stdout.startswith("1.00  tents-0  ")

    assert (
        invoke(
            "label", save(rows, tmp_path / "new.parquet"), "--to", tmp_path / "l.parquet", "-w", workspace
        ).returncode
        == 0
    )
    assert pl.read_parquet(tmp_path / "l.parquet").equals(release["document_themes"].drop("time").head(60))
    labels = release.label(["<p>Tent &amp; peg\ud83d</p>", None, "price"])
    assert labels.select("document", "theme").rows() == [("0", theme_of(release, "tents")), ("1", None), ("2", None)]
    assert open_release(workspace).number == 1
    assert "topictrail themes" in invoke("inspect", tmp_path / "new.parquet").stdout


def test_kept_columns_keep_their_meaning_and_an_erasure_leaves_the_others(server, tmp_path):
    rows = usual(0, 1, 20).with_columns(
        version=pl.Series(["4.1", "4.10"] * 20), search=pl.lit("zqzqz"), wait=timedelta(minutes=2)
    )
    rows[0, "text"] += " zqzqz"
    track_themes(rows, workspace := tmp_path / "w", themes=2, by=["version", "search", "wait", "wait"])
    track_themes(rows.tail(1).with_columns(wait=None), workspace)
    invoke("forget", "--document", "tents-0", "-w", workspace)
    kept = open_release(workspace)["document_themes"].select("version", "search", "wait")
    assert (len(kept), kept.tail(2).rows()) == (39, [("4.1", "zqzqz", 120), ("4.10", "zqzqz", None)])


def test_an_erased_word_leaves_the_names_that_later_releases_quote(add, tmp_path):
    add(pl.DataFrame({"id": [1, 2, 3], "text": ["tent pole", "tent peg", "stove zqzqz"]}), themes=2)
    assert track_themes([], tmp_path / "w", stop_words="zqzqz")["theme_history"]["name"].str.contains("zqzqz").any()
    invoke("forget", "--document", 3, "-w", tmp_path / "w")
    assert not open_release(tmp_path / "w")["theme_history"]["name"].str.contains("zqzqz").any()
