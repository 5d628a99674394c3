"""Show the names of items and categories in place of their ids, where the catalogue or the orders give any."""

from collections.abc import Iterable

import polars as pl

from topictrail.workspace.release import Release


class TermNames:
    def __init__(self, release: Release, texts: Iterable[str]) -> None:
        """Look up the terms in some `texts`, each of which is a term or a topic's name."""
        self._names: dict[str, str] = {}
        ids = {term.rpartition("=")[2] for text in texts for term in text.split(", ") if any(map(str.isdigit, term))}
        for name in ("order_lines", "catalogue"):
            if ids and name in release.tables and "name" in (table := release.scan(name)).collect_schema():
                key = pl.coalesce("item", "category").str.to_lowercase()
                rows = table.select(pl.col("item").is_null(), key.alias("id"), "name").drop_nulls()
                rows = rows.filter(pl.col("id").is_in(list(ids)), pl.col("id") != pl.col("name").str.to_lowercase())
                self._names |= {"category=" * is_category + id: name for is_category, id, name in rows.collect().rows()}

    def __call__(self, text: str) -> str:
        return ", ".join(dict.fromkeys(map(self._of_term, text.split(", "))))

    def of_category(self, category: str) -> str:
        return self._names.get(f"category={category.lower()}", category)

    def _of_term(self, term: str) -> str:
        key, _, id = term.rpartition("=")
        is_an_item = key in ("", "p") or (key.endswith(("item", "id", "sku", "product")) and "cat" not in key)
        return self._names.get(id if is_an_item else term) or self.of_category(term)


def with_names(release: Release, table: pl.DataFrame, column: str) -> pl.DataFrame:
    names = TermNames(release, table[column])
    return table.with_columns(pl.Series(column, map(names, table[column]), pl.String))
