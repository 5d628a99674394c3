"""What an earlier version stored, made afresh by that version's own code, opens in this one."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from support import ROOT, documents, invoke, same_tables, save, serving
from topictrail import (
    IndependentTopicAnalysis,
    TopicTrackingModel,
    open_release,
    score_events,
    track_intents,
    track_themes,
)
from topictrail.workspace import atomic

RELEASED = ["84148ad", "5089ca8"]
STORE = """
import numpy as np
from topictrail import IndependentTopicAnalysis, TopicTrackingModel
from topictrail.erasure import forget
from topictrail.flows.documents import track_themes
from topictrail.flows.shop import track_intents
from topictrail.publishing import name_topic
from topictrail.workspace.folder import Workspace

track_intents(["events.parquet"], "shop", {"intents": 5, "themes": 5, "orders": ["orders.csv"]})
forget(Workspace.at("shop"), ["erased"])
name_topic(Workspace.at("shop"), "intent", 0, "Mine")
track_themes(["texts.parquet"], "texts", {"themes": 2})
counts = np.load("counts.npy")
for model, data in ((TopicTrackingModel(2), [counts]), (IndependentTopicAnalysis(2), counts)):
    model.fit(data).save(f"{type(model).__name__}.npz")
    np.save(f"{type(model).__name__}.npy", model.transform(data))
"""
COUNTS = np.random.default_rng(0).poisson(0.5, (60, 20))


@pytest.fixture(scope="module")
def early(events):
    return events.filter(pl.col("timestamp") < pl.col("timestamp").quantile(0.8))


@pytest.fixture(scope="module", params=RELEASED)
def stored(request, server, early, tmp_path_factory):
    """A folder of what that commit stored, with its input deleted."""
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history")
    code, folder = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("stored")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=code, check=True)
    save(early.vstack(early.head(1).with_columns(user_id=pl.lit("erased"))), folder / "events.parquet")
    early.filter(event="purchase").select("order_id", "category", "revenue").write_csv(folder / "orders.csv")
    save(documents("tents", 50).vstack(documents("stoves", 50)), folder / "texts.parquet")
    np.save(folder / "counts.npy", COUNTS)
    subprocess.run(
        [sys.executable, "-P", "-c", STORE], cwd=folder, env=os.environ | {"PYTHONPATH": str(code / "src")}, check=True
    )
    for name in ("events.parquet", "orders.csv", "texts.parquet"):
        (folder / name).unlink()
    return folder


def copy_of(folder, target):
    return shutil.copytree(folder, target, symlinks=True)


def test_saved_models_load(stored):
    for kind, data in ((TopicTrackingModel, [COUNTS]), (IndependentTopicAnalysis, COUNTS)):
        scores = kind.load(stored / f"{kind.__name__}.npz").transform(data)
        np.testing.assert_allclose(scores, np.load(stored / f"{kind.__name__}.npy"), atol=1e-4)


def test_a_shop_opens_whole_scores_as_it_did_and_carries_on(stored, shop, events, early, tmp_path):
    workspace, old = copy_of(stored / "shop", tmp_path / "w"), stored / "shop/latest"
    before = open_release(workspace)
    for path in old.glob("*.parquet"):
        assert before[path.stem].equals(pl.read_parquet(path)), path.stem
    assert before.summary["rows"] == json.loads((old / "summary.json").read_text("utf-8"))["rows"]
    scores = score_events(early, workspace, early["timestamp"].max()).drop("expected_revenue")
    assert_frame_equal(*(each.drop("reason", "reason_2") for each in (scores, before["scores"])), abs_tol=1e-4)
    with serving(workspace) as client:
        known = before["scores"].row(0, named=True)
        answer = client.get(f"/visitors/{known['visitor']}").json()
        assert answer["purchase_probability"] == pytest.approx(known["purchase_probability"])
        assert client.post("/visitors/a/events", json={"events": [{"url": "/"}]}).status_code == 409
    assert invoke("name", "theme", 0, "Also mine", "-w", workspace).returncode == 0

    # It overlaps what is stored, and has the forgotten visitor again.
    more = events.slice(len(early) - 500).vstack(events.tail(1).with_columns(user_id=pl.lit("erased")))
    after = track_intents(save(more, tmp_path / "later.parquet"), workspace)
    same_tables(after, open_release(shop), "sessions", "orders", "sequences", apart_from="intent")
    assert after.summary["refits"] == dict.fromkeys(["intents", "predictor"], "topictrail was upgraded")
    assert [after.summary["since"][topics]["retired"] for topics in ("intents", "themes")] == [[], []]
    assert (after["intents"]["name"][0], after["themes"]["name"][0]) == ("Mine", "Also mine")
    assert invoke("rollback", 1, "-w", workspace).returncode == 0
    assert track_intents([], workspace).summary["rows"] == after.summary["rows"]


def test_a_copy_without_links_opens(stored, tmp_path):
    assert open_release(shutil.copytree(stored / "shop", tmp_path / "w"))["intents"]["name"][0] == "Mine"


def test_a_collection_opens_and_carries_on(stored, tmp_path):
    workspace = copy_of(stored / "texts", tmp_path / "w")
    assert open_release(workspace)["document_themes"].equals(
        pl.read_parquet(stored / "texts/latest/document_themes.parquet")
    )
    assert open_release(workspace).label(["tent peg"])["theme"][0] == (
        tents := open_release(workspace)["document_themes"]["theme"][0]
    )
    release = track_themes(save(documents("tents", 20, 50), tmp_path / "more.parquet"), workspace)
    assert (release.summary["documents"], release.summary["refits"]) == (120, {"themes": "topictrail was upgraded"})
    assert (release.summary["since"]["themes"]["born"], release["document_themes"]["theme"][-1]) == ([], tents)


@pytest.mark.parametrize("kind", ["shop", "texts"])
def test_a_migration_that_dies_at_any_write_is_finished_by_the_next(stored, tmp_path, monkeypatch, kind):
    def contents(folder):
        """Archives of arrays hold the time at which they were written."""
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.suffix == ".npz" or path.read_bytes() for path in files}

    open_release(whole := copy_of(stored / kind, tmp_path / "whole"))
    flush = atomic._flush
    for fatal in itertools.count(0, 3):
        workspace, writes = copy_of(stored / kind, tmp_path / "w"), itertools.count()

        def flush_or_die(path, writes=writes, fatal=fatal):
            if next(writes) == fatal:
                raise KeyboardInterrupt
            flush(path)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(atomic, "_flush", flush_or_die)
            open_release(workspace)
            break
        open_release(workspace)
        assert contents(workspace) == contents(whole)
        shutil.rmtree(workspace)
    assert fatal > 15
