"""Themes of a growing collection."""

from datetime import date

import polars as pl
import pytest

from support import at, documents, run_themes, write
from topictrail import InputError
from topictrail.documents.tokens import recognise_languages, term_rule, word_matrix, words
from topictrail.report.publishing import name_topic
from topictrail.service.answers import Answers
from topictrail.workspace.folder import Workspace


@pytest.fixture
def add(server, tmp_path):
    def add(*tables, **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        pl.concat(tables).write_csv(path)
        return run_themes(path, tmp_path / "w", **settings)

    return add


def theme_of(release, subject):
    return release["document_themes"].filter(pl.col("document").str.starts_with(subject))["theme"].unique().item()


def test_a_new_subject_is_born_and_old_ids_and_names_stay(add, tmp_path):
    first = add(documents("tents", 100), documents("stoves", 100), themes=2)
    name_topic(Workspace.at(tmp_path / "w"), "theme", theme_of(first, "stoves"), "Camp cooking")
    assert add(documents("tents", 100, 100), documents("stoves", 100, 100)).summary["since"]["themes"]["born"] == []
    for release in (add(documents("kayaks", 300)), run_themes([], tmp_path / "w", refit=True)):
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


def test_a_new_word_can_lead_and_a_rare_one_adds_up(add):
    add(
        documents("tents", 60),
        documents("stoves", 60),
        pl.DataFrame({"id": ["once"], "text": ["tent bivouac"]}),
        themes=2,
    )
    release = add(
        documents("tents", 200, 100, extra="hammock hammock hammock"),
        pl.DataFrame({"id": ["twice"], "text": ["tent bivouac"]}),
    )
    assert "hammock" in release["theme_terms"].filter(theme=theme_of(release, "tents"))["term"].head(3)
    answers = Answers(release)
    assert (
        answers.themes_of("tent peg")["theme"] == answers.themes_of("Bivouac!")["theme"] == theme_of(release, "tents")
    )
    assert answers.themes_of("")["theme"] is answers.themes_of("zzqx")["theme"] is None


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


def test_touching_an_old_file_does_not_undo_a_replacement(add, tmp_path):
    first = add(documents("tents", 20), documents("stoves", 20), themes=2)
    add(pl.DataFrame({"id": ["tents-7"], "text": ["kettle flame"]}))
    (tmp_path / "0.csv").touch()
    assert theme_of(run_themes(tmp_path / "0.csv", tmp_path / "w"), "tents-7") == theme_of(first, "stoves")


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
        release = run_themes(tmp_path / subject, tmp_path / "w", themes=1)
    assert release["document_themes"]["document"].gather([0, 5]).to_list() == ["0.txt", "stoves/0.txt"]
    assert run_themes([tmp_path / "tents", tmp_path / "stoves"], tmp_path / "w").summary["documents"] == 10


def test_bags_of_words_and_other_column_names(server, tmp_path):
    write(tmp_path / "vocab.toy.txt", "the", "peg", "gas", "pan")
    bag = write(tmp_path / "docword.toy.txt.gz", "4", "4", "5", "1 1 2", "1 2 1", "2 3 1", "2 4 3", "4 1 1")
    release = run_themes(bag, tmp_path / "bag", themes=2, update="exemplar")
    assert release["document_themes"].select("document", pl.col("theme").is_null()).rows() == [
        ("1", False),
        ("2", False),
        ("3", True),
        ("4", False),
    ]
    documents("tents", 9).rename({"id": "Ticket", "text": "Note"}).write_ndjson(tickets := tmp_path / "tickets.jsonl")
    with pytest.raises(InputError, match="no column holds the id"):
        run_themes(tickets, tmp_path / "w")
    with pytest.raises(InputError, match="too few for these themes"):
        run_themes(tickets, tmp_path / "w", columns={"id": "Ticket", "text": "Note"}, themes=50)


@pytest.mark.parametrize(
    ("text", "stem", "terms"),
    [
        (
            "The shop's TENTS don't leak, see https://x.example/a or pat@example.com 42",
            True,
            {"shop", "tent", "leak"},
        ),
        ("Die Zelte und der Kocher sind für die Straße", False, {"zelte", "kocher", "strasse"}),
        ("Nous avons aimé l’hôtel et la plage", False, {"aimé", "hôtel", "plage"}),
        ("私は東京でスマートフォンを購入した", False, {"東京", "スマートフォン", "購入"}),
        ("我们在北京的商店购买了帐篷", False, {"北京", "商店", "购买", "帐篷"}),
    ],
)
def test_text_becomes_real_words_without_stop_words(text, stem, terms):
    counts, found = word_matrix([text], words)
    rule = term_rule(recognise_languages(dict(zip(found, counts.toarray()[0], strict=True))), stem)
    assert set(map(rule, found)) - {None} == terms
