from collections import Counter

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from topictrail.documents import tokens
from topictrail.documents.tokens import Tokeniser
from topictrail.settings import TokenSettings


@given(st.lists(st.text("ab é東\n\t", max_size=60), max_size=12))
@example([])
@example([""])
@example(["", " ", "\n", "", "a", "a", "a" * 40, "a" * 41])
def test_words_are_counted_as_python_counts_them(texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokens, "_TEXTS_AT_ONCE", 4)
        counts, words = tokens.count_words(pl.Series(texts, dtype=pl.String), str.split)
    found = [{word: count for word, count in zip(words, row, strict=True) if count} for row in counts.toarray()]
    assert found == [Counter(text.split()) for text in texts]


@pytest.mark.parametrize(
    ("text", "stem", "terms"),
    [
        ("The shop's TENTS don't leak, see 42", True, {"shop", "tent", "leak"}),
        ("I've pitched it and I’ll return", False, {"pitched", "return"}),
        ("Die Zelte und der Kocher sind für die Straße", False, {"zelte", "kocher", "strasse"}),
        ("Nous avons aimé l’hôtel et la plage", False, {"aimé", "hôtel", "plage"}),
        ("私は東京でスマートフォンを購入した", False, {"東京", "スマートフォン", "購入"}),
        ("我们在北京的商店购买了帐篷", False, {"北京", "商店", "购买", "帐篷"}),
    ],
)
def test_text_becomes_real_words_without_stop_words(text, stem, terms):
    assert set(Tokeniser(TokenSettings(stem=stem)).count(pl.Series([text]), learning=True)[1]) == terms


def test_each_document_loses_its_own_languages_stop_words_alone():
    texts = pl.Series(
        ["The hat is from the war", "Nice hat", "Das Zelt hat ein Loch und war nass", "Le sac est dans la valise"]
    )
    counts, terms = Tokeniser(TokenSettings(), ["en"]).count(texts)
    assert [set(terms.filter(row > 0)) for row in counts.toarray()] == [
        {"hat", "war"},
        {"nice", "hat"},
        {"zelt", "loch", "nass"},
        {"sac", "valise"},
    ]
