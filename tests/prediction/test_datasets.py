from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from support import save
from topictrail.prediction.datasets import FittedShop, TrainingData
from topictrail.prediction.examples import DAY, category_examples
from topictrail.readers.times import microseconds
from topictrail.settings import ShopSettings
from topictrail.shop.intents import IntentsRecord
from topictrail.shop.parsing import InputFile
from topictrail.shop.preparation import prepare, scratch_store
from topictrail.topics.themes import ThemesRecord
from topictrail.workspace.folder import Workspace


@contextmanager
def training_data(shop, path, until=None, **settings):
    release = Workspace.at(shop).published()
    with scratch_store([InputFile(path, "events")], ShopSettings(**settings)) as scratch:
        topics = release.model("intents", IntentsRecord), release.model("themes", ThemesRecord)
        yield TrainingData(FittedShop(prepare(*scratch, until=until), *topics), scratch.settings)


def test_training_up_to_a_time_sees_nothing_after_it_and_no_open_window(shop, events, tmp_path):
    cut_off, time = events["timestamp"].median(), pl.col("timestamp")
    # The same pages and orders, but by other visitors at other times.
    scrambled = pl.concat(
        [
            events.filter(time <= cut_off),
            events.filter(time > cut_off).with_columns(pl.col("user_id").shuffle(0), time.shuffle(1)),
        ]
    )
    sets = []
    for number, table in enumerate((events, scrambled)):
        with training_data(shop, save(table, tmp_path / f"{number}.parquet"), cut_off) as data:
            sets.append(data.training_sets())
    assert sets[0].purchase_examples.as_of.max() <= microseconds(cut_off) - 7 * DAY
    assert 0 < sets[0].purchase.outcome.sum() < len(sets[0].purchase.outcome)
    for outcome in ("purchase", "category"):
        np.testing.assert_array_equal(*(getattr(each, outcome).rows for each in sets))


def test_features_see_no_event_after_their_point(shop, events, tmp_path):
    with training_data(shop, save(events, tmp_path / "e.parquet")) as data:
        history, known, cut_off = data.history, data.training_sets().encodings, int(np.median(data.history.time))
    choices = category_examples(data.sample, data.purchases)
    assert data.sample.events.is_browsing[choices.stop[choices.headline] - 1].all()
    future = history.time > cut_off
    scrambled = history._replace(
        page=np.where(future, 0, history.page).astype(np.int32),
        activities=history.activities * ~future.repeat(np.diff(history.activity_starts)),
        time=history.time + future * DAY,
    )
    points = data.purchases.where(data.purchases.as_of <= cut_off).points
    first, second = (
        data.encoder.encode(past, points, data.encoder.mixes(past, points), known) for past in (history, scrambled)
    )
    for left, right in zip(first, second, strict=True):
        np.testing.assert_array_equal(left, right)


def test_a_bounded_sample_is_reweighted_to_the_whole(shop, events, tmp_path):
    with training_data(shop, save(events, tmp_path / "e.parquet"), training_sample=3000) as data:
        assert len(data.sample.events.session_starts) < 1800
        assert data.sample.weights.sum() == pytest.approx(events["user_id"].n_unique(), rel=0.15)
