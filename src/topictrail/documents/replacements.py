"""Tell corrected documents from other documents that happen to have the same ids."""

import numpy as np
import polars as pl

from topictrail.errors import InputError

_MANY, _COMPARED = 10, 200


def sample_of_replacements(replacing: pl.DataFrame) -> pl.DataFrame:
    """Return enough of these rows to judge them by, or none if they are few."""
    return replacing.gather_every(len(replacing) // _COMPARED + 1) if len(replacing) >= _MANY else replacing.clear()


def refuse_unrelated(pairs: pl.DataFrame, count: int) -> None:
    """Refuse `count` replacements if most of a sample's `text` are no more like their `old_text` than like another."""
    new, old = ([_shingles(text) for text in pairs[name]] for name in ("text", "old_text"))
    own, others = (
        np.array(list(map(_overlap, new, old[shift:] + old[:shift], strict=True))) for shift in (0, len(old) // 2)
    )
    is_unrelated = (own <= np.quantile(others, 0.9)) & (own < 0.8) if len(own) else own > 0
    if is_unrelated.sum() > len(own) / 2:
        example = pairs.filter(is_unrelated).row(0, named=True)
        raise InputError(
            f"{example['table'] or 'The input'}: its ids would replace {count:,} documents with unrelated texts, such "
            f"as {example['id']!r}. Two exports may each count from 1, several rows may share a ticket's id, or a "
            "spreadsheet may have rounded long ids. Give each text an id of its own. If they are meant to replace the "
            "others, run with `force` (--force). Nothing was changed."
        )


def _shingles(text: str) -> set[str]:
    """Return the runs of five characters at a text's start and end, which need no spaces between words."""
    ends = (text if len(text) < 2000 else text[:1000] + text[-1000:]).casefold()
    return {ends[start : start + 5] for start in range(max(len(ends) - 4, 1))}


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / min(len(first), len(second))
