"""The intent paper's Table 5: how well a step's top topic predicts the purchased category."""

import numpy as np
import polars as pl
from scipy.sparse import vstack

from benchmarks.preparation import Prepared
from topictrail import TopicTrackingModel
from topictrail.models.ttm.selection import starting_topics

STEPS = (8, 9, 10)


def table5(shop: Prepared, topics: int, splits: int = 200) -> pl.DataFrame:
    """One row a step and method: the mean accuracy over random halves, and the middle 95% of them.

    One half gives each topic its commonest category, and the other is scored. As in the paper, a sequence
    counts at every step, whether that is real or a dummy.
    """
    sessions, steps, terms = shop.for_intents
    bought = shop.sequences.filter(step=10).join(shop.orders, on=["visitor", "order"], maintain_order="left")[
        "category"
    ]
    known = np.flatnonzero(bought.is_not_null().to_numpy())
    categories = (bought.drop_nulls().rank("dense") - 1).to_numpy()

    def fit(steps, **options):
        """Every method starts as the flow's intents do."""
        start = starting_topics(options.get("sessions", steps[0]), topics, np.empty((0, len(terms))), 0)
        return TopicTrackingModel(topics, random_state=0).fit(steps, start=start, **options)

    tracked = fit(steps, sessions=sessions).transform(steps).argmax(axis=2)
    by_session = fit([vstack(steps, format="csr")])
    rows = []
    for step in STEPS:
        tops = {
            "TTM": tracked[step - 1],
            "LDA(all)": fit(so_far := [sum(steps[1:step], steps[0])]).transform(so_far)[0].argmax(axis=1),
            "LDA(last)": by_session.transform([steps[step - 1]])[0].argmax(axis=1),
            "commonest category": np.zeros(len(bought), int),
        }
        for method, top in tops.items():
            scores = [_accuracy(top[known], categories, np.random.default_rng(split)) for split in range(splits)]
            rows.append((step, method, np.mean(scores), *np.percentile(scores, [2.5, 97.5])))
    return pl.DataFrame(rows, ["step", "method", "accuracy", "low", "high"], orient="row")


def _accuracy(tops, categories, random):
    first, second = np.array_split(random.permutation(len(tops)), 2)
    together = np.zeros((tops.max() + 1, categories.max() + 1))
    np.add.at(together, (tops[first], categories[first]), 1)
    guesses = (together + 1e-9 * together.sum(axis=0)).argmax(axis=1)
    return np.mean(guesses[tops[second]] == categories[second])
