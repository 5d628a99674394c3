import polars as pl

from topictrail.shop.catalogue import Catalogue


def test_a_page_gets_its_category_by_item_path_pattern_or_an_id_in_its_url():
    rows = [("A1", None, "item"), ("7", None, "seven"), (None, "/c/Cafe\u0301", "path"), (None, "/sale/*/x", "glob")]
    catalogue = Catalogue(pl.DataFrame(rows, ["item", "url", "category"], orient="row"))
    expected = {
        "https://shop.example/c/caf%C3%A9/beans?sku=a1": "path",
        "/sale/hats/x": "glob",
        "/p/7/a1": "item",
        "/list?product_id=7": "seven",
        "/list?page=7": None,
        None: None,
    }
    urls = pl.Series(list(expected))
    assert catalogue.fill(urls, *[urls.clear(len(urls))] * 3).to_list() == list(expected.values())
