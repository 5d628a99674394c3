"""What may describe an intent."""

import numpy as np
import polars as pl

from benchmarks.preparation import prepare
from support import line, save, write

SOLD = {"tents": "tv", "stoves": "filter", "kayaks": "shipping-boxes", "boots": "hi-fi", "jackets": "pc"}


def test_furniture_is_found_in_any_language_and_a_shop_may_sell_tvs_and_filters(events, tmp_path):
    random, url = np.random.default_rng(0), pl.col("url")
    renamed = url.str.replace_many(SOLD).str.replace_many({"/reviews": "/arvostelut", "/c/": "/luokka/"})
    is_help = pl.Series(random.random(len(events)) < 0.04) & (pl.col("event") == "view")
    shop = events.with_columns(pl.when(is_help).then(pl.lit("/ohje")).otherwise(renamed).alias("url")).drop("category")
    checkout = shop.filter(event="purchase").with_columns(
        pl.col("timestamp") - pl.duration(seconds=1), event=pl.lit("view"), url=pl.lit("/kassa")
    )
    path = save(pl.concat([shop, checkout]), tmp_path / "events.parquet")
    terms = set(prepare(path).for_intents[2])
    assert (terms >= set(SOLD.values()), terms & {"arvostelut", "luokka", "ohje", "kassa", "cart"}) == (True, set())
    overruled = set(prepare(path, keep_activities=["Cart", "arvostelut"], ignore_activities="TV").for_intents[2])
    assert (overruled - terms, "tv" in overruled) == ({"cart", "arvostelut"}, False)


def test_tracking_ids_are_found_from_their_use_and_product_ids_stay(tmp_path):
    urls = [url for n in range(8) for url in (f"/tents?zzid=k{n}x9q2w7e&b=acme", "/tents", f"/p?sku=TENT0000{n}")]
    log = write(tmp_path / "a.log", *(line(f"10:{n:02}", url) for n, url in enumerate([*urls, "/tents?msclkid=ab1"])))
    assert set(prepare(log).terms) == {"tents", "acme", "p", *(f"tent0000{n}" for n in range(8))}
    assert "k0x9q2w7e" in prepare(log, keep_activities="zzid").terms


def test_search_words_lose_their_punctuation(tmp_path):
    log = write(tmp_path / "a.log", line("10:00", "/s?q=%22Tents,+stoves!%22+(2,5+kg)+c%2B%2B+hi-fi,mats."))
    assert prepare(log).events["activities"][0].to_list() == [
        "s",
        "tents",
        "stoves",
        "2,5",
        "kg",
        "c++",
        "hi-fi",
        "mats",
    ]
