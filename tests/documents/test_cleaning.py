"""Real text: what is not the author's own words shapes no theme."""

import polars as pl
import pytest

from support import ROOT, documents, everything_in, invoke, theme_of
from topictrail import InputError, track_themes
from topictrail.documents.boilerplate import find_boilerplate
from topictrail.documents.cleaning import own_words
from topictrail.documents.tokens import Tokeniser
from topictrail.settings import TokenSettings

CASES = ROOT / "tests/cases/documents"
NOTICE = "Example Holdings accepts no liability for this message."


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('<style>p {}</style><p class="x">Zip<br>br<b>oke</b>&nbsp;&amp; leaks</p>', "Zip broke & leaks"),
        ("&lt;p&gt;Zip broke&lt;/p&gt;", "Zip broke"),
        ('<div>Zip broke</div><div class="gmail_quote">How can we help?</div>', "Zip broke"),
        ("Acme <ACM> rose, as 2 < 3", "Acme <ACM> rose, as 2 < 3"),
        ("@shop zip broke https://x.example/a www.x.example pat@example.com", "zip broke"),
        ("Zip broke\n\nOn Mon, 2 Mar 2026 at 09:14, Help <a@example.com> wrote:\n> Hello\n> again", "Zip broke"),
        ("Zelt kaputt\n\nAm 02.03.2026 um 09:14 schrieb Hilfe <a@example.com>:\n> Hallo", "Zelt kaputt"),
        (
            "The zip has broken again\n-----Original Message-----\nFrom: a@example.com\nSubject: Hi\n\nHello",
            "The zip has broken again",
        ),
        ("FYI\n---------- Forwarded message ---------\nFrom: a@example.com\nSubject: Hi\n\nZip broke", "FYI Zip broke"),
        ("> Did it leak?\nYes\n> And the zip?\nFine", "Yes Fine"),
        ("Zip broke\n-- \nPat, Acme", "Zip broke"),
        ("Zip broke\n\nKind regards,\nPat Lee\nAcme Ltd\n\nSent from my iPhone", "Zip broke"),
        ("Hello\nThanks,\nbut the zip is still broken", "Hello Thanks, but the zip is still broken"),
        ("Sent from my account but never arrived", "Sent from my account but never arrived"),
        ("Hm\nThank you\nUnfortunately\nThe parcel is broken.", "Hm Thank you Unfortunately The parcel is broken."),
        ("Sehr geehrte Damen und Herren, Zelt kaputt", "Zelt kaputt"),
        pytest.param("It broke\nOn Monday, Pat wrote:\n" + f"> {'old ' * 200}\n" * 400, "It broke", id="long quote"),
        pytest.param("to: a@example.com bounced\n" * 20_000, "to: bounced " * 20_000, id="long log"),
        ("Pros\n--\nlight", "Pros -- light"),
    ],
)
def test_only_the_authors_words_are_kept(text, kept):
    assert own_words(pl.Series([text]))[0].split() == kept.split()


def test_a_repeated_sentence_is_boilerplate_unless_it_is_what_documents_are_about():
    usual = pl.concat([documents(subject, 50) for subject in ("tents", "stoves", "boots")])["text"]
    quoting = documents("kayaks", 30)["text"] + ". Error 502: the payment has failed."
    bare = pl.Series([f"The voucher code does not work.\nOrder {number}" for number in range(30)])
    texts = pl.concat([usual, usual.gather_every(3) + f".\n{NOTICE}", quoting, bare])
    assert find_boilerplate(texts, Tokeniser(TokenSettings(), ["en"])) == [NOTICE]


def test_a_disclaimer_is_found_among_texts_that_are_made_of_stock_sentences():
    stock = [documents(subject, 6)["text"] + "." for subject in ("tents", "stoves", "boots")]
    texts = [f"{first} {second}" for own in stock for first in own for second in own if first != second]
    texts = pl.Series([text + f" {NOTICE}" * (place % 4 == 0) for place, text in enumerate(texts)])
    assert find_boilerplate(texts, Tokeniser(TokenSettings(), ["en"])) == [NOTICE]


def test_boilerplate_of_a_later_batch_makes_no_theme_and_goes_with_its_last_document(add, tmp_path):
    subjects = ("tents", "stoves", "boots", "kayaks")
    add(*(documents(subject, 30) for subject in subjects), themes=4)
    signed = pl.concat([documents(subject, 10, 30) for subject in subjects]).with_columns(
        pl.col("text") + f".\n{NOTICE}"
    )
    release = add(signed)
    assert (release["boilerplate"]["text"].to_list(), release.summary["themes"]) == ([NOTICE], 4)
    assert "liability" not in release["theme_terms"]["term"]
    invoke("forget", *(f"--document={id}" for id in signed["id"]), "-w", tmp_path / "w")
    assert b"liability" not in everything_in(tmp_path / "w")


@pytest.mark.parametrize(
    "case", ["html-in-text/reviews.csv", "signatures-and-quotes/tickets.csv", "mixed-languages/reviews.csv"]
)
def test_each_subject_of_a_case_has_its_own_theme(server, tmp_path, case):
    release = track_themes(CASES / case, tmp_path / "w")
    subjects = release["document_themes"]["document"].str.extract(r"^\w+", 0).unique()
    assert len({theme_of(release, f"{subject}-") for subject in subjects}) == len(subjects) == release.summary["themes"]
    unwanted = "span arial br quot nbsp agent confidential iphone regards ist das dem la est और"
    assert not set(release["theme_terms"]["term"]) & set(unwanted.split())


def test_a_later_batch_in_another_language_loses_its_stop_words(add):
    rows = pl.read_csv(CASES / "mixed-languages/reviews.csv")
    add(rows.filter(~pl.col("id").str.contains("^(de|fr|hi)-")))
    release = add(rows.filter(pl.col("id").str.starts_with("de-")))
    assert (theme_of(release, "de-"), release.summary["languages"]) == (4, ["en", "de"])
    assert not set(release["theme_terms"]["term"]) & {"ist", "das", "dem"}


def test_rounded_ids_are_refused(server, tmp_path):
    with pytest.raises(InputError, match=r"a spreadsheet has rounded the id to 3\.60012E\+11"):
        track_themes(CASES / "rounded-document-ids/tickets.csv", tmp_path / "w")
