import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from topictrail.documents.tokens import recognise_languages, split_texts, term_rule, word_matrix, words


@given(st.lists(st.text("ab é東\n\t", max_size=30), min_size=1, max_size=12))
@example([""])
def test_texts_are_split_as_python_splits_them(texts):
    distinct, numbers, lengths = split_texts(pl.Series(texts))
    chunks = [distinct.gather(own).to_list() for own in np.split(numbers, lengths.cumsum()[:-1])]
    assert [list(filter(None, own)) for own in chunks] == [text.split() for text in texts]


@pytest.mark.parametrize(
    ("text", "stem", "terms"),
    [
        ("The shop's TENTS don't leak, see https://x.example/a or pat@example.com 42", True, {"shop", "tent", "leak"}),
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
