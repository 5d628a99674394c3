"""Put all amounts in one currency, or refuse to add them."""

from collections.abc import Sequence

import polars as pl

from topictrail.errors import InputError
from topictrail.readers.amounts import SHARED_SYMBOLS, currency_codes
from topictrail.settings import CurrencySettings

_AMOUNTS = ("revenue", "subtotal", "order_total", "refunded_amount")
_UNNAMED = "the export's base currency"


def in_one_currency(
    tables: Sequence[pl.DataFrame], counts: pl.Expr, settings: CurrencySettings
) -> tuple[str | None, list[pl.DataFrame]]:
    """Return the currency, if any is named, and the tables of order lines converted to it.

    Only the lines for which `counts` holds decide the currency, and must be convertible. An amount that names no
    currency is taken to be in that of the others.
    """
    has_amount = pl.any_horizontal(pl.col(_AMOUNTS).abs() > 0).fill_null(False)
    parts = [table.select("currency", "rate", "base_currency", counts=counts & has_amount) for table in tables]
    lines = _named(pl.concat(parts), settings.currency)
    rates = dict(
        zip(currency_codes(pl.Series(list(settings.rates), dtype=pl.String)), settings.rates.values(), strict=True)
    )
    currency = settings.currency or _choose(lines.filter("counts"), rates)

    own, base, rate = pl.col("currency"), pl.col("base_currency"), pl.col("rate")
    known = rates | ({currency: 1.0} if currency else {})

    def worth(name: pl.Expr) -> pl.Expr:
        return name.replace_strict(known, default=None, return_dtype=pl.Float64)

    by_export = rate * worth(base)
    unconverted = pl.when(own.is_null() & rate.is_null()).then(1.0)
    lines = lines.with_columns(factor=pl.coalesce(unconverted, worth(own), by_export, by_export.median().over(own)))
    if len(lines.filter("counts", pl.col("factor").is_null())):
        raise InputError(_refusal(lines.filter("counts"), currency))
    converted, start = [], 0
    for table in tables:
        converted.append(table.with_columns(pl.col(_AMOUNTS) * lines["factor"].slice(start, len(table))))
        start += len(table)
    return None if currency == _UNNAMED else currency, converted


def _named(lines: pl.DataFrame, wanted: str | None) -> pl.DataFrame:
    """Give one name to each currency, and a name to the one that an export has converted to."""
    codes = {wanted, *lines["currency"].unique(), *lines["base_currency"].drop_nulls().unique()}
    candidates = {symbol: codes & set(users.split()) for symbol, users in SHARED_SYMBOLS.items()}
    meant = {symbol: users.pop() for symbol, users in candidates.items() if len(users) == 1}
    lines = lines.with_columns(pl.col("currency", "base_currency").replace(meant))
    at_par = lines.filter(pl.col("rate") == 1)["currency"].drop_nulls().mode().sort().first()
    base = pl.when(pl.col("rate").is_not_null()).then(pl.col("base_currency").fill_null(at_par or wanted or _UNNAMED))
    return lines.with_columns(base_currency=base, currency=pl.coalesce("currency", pl.when(rate=1).then(base)))


def _choose(lines: pl.DataFrame, rates: dict[str, float]) -> str | None:
    """Return the orders' one currency, or the one that `rates` lead to, or the one that the export has converted to."""
    named = set(lines.select(pl.coalesce("currency", "base_currency")).to_series().drop_nulls())
    for options in (named, named - set(rates), set(lines["base_currency"].drop_nulls())):
        if len(options) == 1:
            return options.pop()
    return next((name for name, rate in rates.items() if rate == 1), None)


def _refusal(lines: pl.DataFrame, currency: str | None) -> str:
    names = lines.select(name=pl.coalesce("currency", "base_currency"), lacks=pl.col("factor").is_null()).drop_nulls()
    by_use = names.group_by("name").agg(pl.len(), pl.col("lacks").any()).sort("len", "name", descending=[True, False])
    main = currency or by_use["name"][0]
    lacking = [name for name in by_use.filter("lacks")["name"] if name != main] or [main]
    return (
        f"The orders are in {', '.join(by_use['name'].head(12))}, and amounts in different currencies cannot be added. "
        f"Set `currency` to the one to report in, and `rates` to what each other is worth in it (--currency {main} "
        + " ".join(f"--rates.{name} RATE" for name in lacking[:12])
        + ")."
    )
