import numpy as np
import polars as pl
import pytest

from topictrail import InputError, open_release
from topictrail.api.naming import name_topic
from topictrail.topics.naming import name_topics
from topictrail.workspace.folder import Workspace


def test_topics_with_the_same_leading_terms_get_different_names():
    terms = pl.Series(["clearance", "bags", "hats"])
    scores = np.array([[1, 0.01, 0], [1, 0, 0.01], [1, 0.9, 0], [0.9, 1, 0], [1, 0.9, 0]])
    assert name_topics(scores, terms) == [
        "clearance",
        "clearance, hats",
        "clearance, bags",
        "bags, clearance, hats",
        "clearance, bags, hats, no. 5",
    ]


def test_a_users_name_is_never_shared_either(own_shop):
    workspace, suggested = Workspace.at(own_shop), open_release(own_shop)["intents"]["name"][1]
    name_topic(workspace, "intent", 0, suggested)
    assert open_release(own_shop)["intents"]["name"][:2].to_list() == [suggested, f"{suggested} (1)"]
    with pytest.raises(InputError, match="Intent 0 is already named"):
        name_topic(workspace, "intent", 2, suggested)
