from types import SimpleNamespace

import numpy as np
import pytest

from topictrail.prediction.candidates import FULL, NO_INTENTS
from topictrail.prediction.comparison import compare
from topictrail.prediction.metrics import accuracy


@pytest.mark.parametrize(("right_at_last", "winner"), [(599, FULL), (500, "last viewed")])
def test_a_lead_that_could_be_chance_yields_to_a_clear_one_a_visit_earlier(right_at_last, winner):
    orders = np.arange(600)
    right = {FULL: (right_at_last, 450), NO_INTENTS: (400, 400), "last viewed": (600, 340)}
    wanted = {
        (method, measure): accuracy(orders < count)
        for method, counts in right.items()
        for measure, count in zip(("last", "earlier"), counts, strict=True)
    }
    future = SimpleNamespace(weight=np.ones(600), visitor=orders)
    assert compare("category", wanted, "last", future, 0, tie_breaker="earlier")[1] == winner
