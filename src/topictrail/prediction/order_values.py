"""What a visitor's next order is likely to be worth, from the categories that they are likely to buy."""

import numpy as np
import polars as pl

from topictrail.readers.distinct import positions

_PRIOR_ORDERS = 20
"""Each category's mean is taken with this many average orders added, so that a rare one's stays near the average."""


def fit_order_values(orders: pl.DataFrame, categories: pl.Series) -> np.ndarray:
    """Return the mean revenue of the orders of each category, and last of all. NaN if none has an amount."""
    known = orders.drop_nulls("revenue")
    revenue, category = known["revenue"].to_numpy(), positions(known["category"], categories)
    average, named = revenue.mean() if revenue.any() else np.nan, category >= 0
    sums, counts = (np.bincount(category[named], each, len(categories)) for each in (revenue[named], None))
    return np.append((sums + _PRIOR_ORDERS * average) / (counts + _PRIOR_ORDERS), average).astype(np.float32)


def expected_order_value(values: np.ndarray, categories: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Weigh the `values` of each row's likeliest categories by their chances. Any other is taken as average."""
    chances = np.nan_to_num(chances)
    above_average = values[np.minimum(categories, len(values) - 1)] - values[-1]
    return values[-1] + (chances * above_average).sum(axis=1) / np.maximum(chances.sum(axis=1), 1)
