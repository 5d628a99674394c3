"""Amounts of money, however they are written. A file that could be read in two ways is refused."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from topictrail.errors import InputError

_NO_AMOUNT = ["", "-", "–", "—", "nan", "null", "none", "n/a", "#n/a", "na", "(not set)", "\\n"]


def settle_decimal_comma(path: Path, columns: Iterable[pl.Series], setting: str, point_is_likely: bool) -> bool:
    """Return whether 1,234 is a little over one, judged by the file's other amounts."""
    example = None
    for column in columns if setting == "auto" else ():
        if column.dtype != pl.String:
            break
        digits = _bare(column)
        comma = digits.str.contains(r"\.\d{3}[.,]|,(\d{1,2}|\d{4,})$|^-?(0|\d{4,}),").any()
        point = digits.str.contains(r",\d{3}[.,]|\.(\d{1,2}|\d{4,})$|^-?(0|\d{4,})\.").any()
        if comma and point:
            raise InputError(f"{path}: some amounts have a decimal comma and some a point. Correct them.")
        if comma or point:
            return comma
        example = example or column.filter(digits.str.contains("," if point_is_likely else "[.,]")).first()
    if example:
        raise InputError(
            f'{path}: the amount {example!s} could be read in two ways. Set `decimal` to "point" or "comma".'
        )
    return setting == "comma"


def parse_amounts(path: Path, values: pl.Series, decimal_comma: bool) -> pl.Series:
    if values.dtype != pl.String:
        return values.cast(pl.Float64).fill_nan(None)
    digits = _bare(values).str.replace_all("." if decimal_comma else ",", "", literal=True)
    amounts = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)
    wrong = values.filter(amounts.is_null() & ~values.str.strip_chars().str.to_lowercase().is_in(_NO_AMOUNT))
    if len(wrong):
        raise InputError(f"{path}: {wrong[0][:40]!r} in the {values.name} column is not an amount. Correct it.")
    return amounts


def _bare(amounts: pl.Series) -> pl.Series:
    """Strip currency and grouping spaces, and turn an accountant's brackets or a trailing minus into a sign."""
    unspaced = amounts.str.normalize("NFKC").str.replace_all(r"[\s'’\p{Sc}]", "")
    digits = unspaced.str.replace_all(r"^\p{L}+\.?|\p{L}+\.?$|[.,]-$", "")
    return digits.str.replace(r"^\((.*)\)$|^(.*)-$|^−(.*)$", "-$1$2$3")
