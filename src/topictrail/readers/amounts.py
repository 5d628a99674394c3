"""Amounts of money, however they are written. A file that could be read in two ways is refused."""

import math
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from topictrail.errors import InputError

_NO_AMOUNT = ["", "-", "–", "—", "nan", "null", "none", "n/a", "#n/a", "na", "(not set)", "\\n"]
_SYMBOLS = {
    "€": "EUR", "EURO": "EUR", "£": "GBP", "US$": "USD", "CA$": "CAD", "C$": "CAD", "A$": "AUD", "AU$": "AUD",
    "NZ$": "NZD", "HK$": "HKD", "MX$": "MXN", "R$": "BRL", "CN¥": "CNY", "元": "CNY", "JP¥": "JPY", "円": "JPY",
    "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS", "ZŁ": "PLN", "KČ": "CZK", "FT": "HUF", "FR": "CHF",
}  # fmt: skip
_LARGEST = 1e15
_THREE_DECIMALS = ["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"]
SHARED_SYMBOLS = {"$": "USD CAD AUD NZD SGD HKD MXN", "¥": "JPY CNY", "KR": "SEK NOK DKK ISK"}
"""Symbols that several currencies use, from Unicode's CLDR."""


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
        # Money has two decimals at most, but for a few dinars.
        money = digits.filter(written_currencies(column).is_in(_THREE_DECIMALS).not_().fill_null(False))
        if (dots := money.str.contains(r"\.\d{3}$").any()) != money.str.contains(r",\d{3}$").any():
            return dots
        example = example or column.filter(digits.str.contains("," if point_is_likely else "[.,]")).first()
    if example:
        raise InputError(
            f'{path}: the amount {example!s} could be read in two ways. Set `decimal` to "point" or "comma".'
        )
    return setting == "comma"


def parse_amounts(path: Path, values: pl.Series, decimal_comma: bool) -> pl.Series:
    if values.dtype != pl.String:
        return values.cast(pl.Float64).replace([math.nan, math.inf, -math.inf], None)
    digits = _bare(values).str.replace_all("." if decimal_comma else ",", "", literal=True)
    amounts = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    amounts = amounts.set((amounts.abs() < _LARGEST).not_().fill_null(False), None)
    # An accounting format writes nothing as a dash after the currency.
    wrong = values.filter(amounts.is_null() & ~values.str.to_lowercase().is_in(_NO_AMOUNT) & (digits != "-"))
    if len(wrong):
        raise InputError(f"{path}: {wrong[0][:40]!r} in the {values.name} column is not an amount. Correct it.")
    return amounts


def written_currencies(values: pl.Series) -> pl.Series:
    """Return the currency that is written beside each amount, as in `12 EUR` or `€12`, if one is."""
    if values.dtype != pl.String:
        return pl.Series(dtype=pl.String).extend_constant(None, len(values))
    marks = values.str.normalize("NFKC").str.extract(r"(\p{Lu}{0,2}\p{Sc}|\p{Lu}{3}|\p{L}+)")
    codes = currency_codes(marks)
    is_currency = codes.str.contains(r"^[A-Z]{3}$|\p{Sc}|^KR$") & values.str.contains(r"\d")
    return codes.set(~is_currency.fill_null(False), None)


def currency_codes(names: pl.Series) -> pl.Series:
    """Return ISO 4217 codes, for codes in any case and for the symbols that only one currency has."""
    return names.str.to_uppercase().replace(_SYMBOLS)


def _bare(amounts: pl.Series) -> pl.Series:
    """Strip currency and grouping spaces, and turn an accountant's brackets or a trailing minus into a sign."""
    unspaced = amounts.str.normalize("NFKC").str.replace_all(r"[\s'’\p{Sc}]|^=|\"", "")
    digits = (
        unspaced.str.replace(r"CR$", "-")
        .str.replace(r"^([-−(]?)\p{L}+\.?", "$1")
        .str.replace(r"(?:\p{L}+\.?|[.,:]-)(\)?)$", "$1")
    )
    return digits.str.replace(r"^\((.*)\)$|^(.*)-$|^[−–](.*)$", "-$1$2$3")
