"""What an earlier version stored, made afresh by that version's own code, opens in this one."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from support import ROOT, documents, run, run_themes, same_tables
from topictrail import IndependentTopicAnalysis, TopicTrackingModel, open_release, score_events

FIRST_COMMIT_OF_FORMAT = {1: "84148ad"}
STORE = """
import numpy as np
from topictrail import IndependentTopicAnalysis, TopicTrackingModel
from topictrail.flows.documents import track_themes
from topictrail.flows.shop import track_intents

track_intents(["events.parquet"], "shop", {"intents": 5, "themes": 5})
track_themes(["texts.parquet"], "texts", {"themes": 2})
counts = np.load("counts.npy")
for model, data in ((TopicTrackingModel(2), [counts]), (IndependentTopicAnalysis(2), counts)):
    model.fit(data).save(f"{type(model).__name__}.npz")
    np.save(f"{type(model).__name__}.npy", model.transform(data))
"""


@pytest.mark.parametrize("commit", FIRST_COMMIT_OF_FORMAT.values())
def test_an_earlier_versions_workspaces_and_models_open_and_carry_on(server, shop, events, tmp_path, commit):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=tmp_path, check=True)
    early = events.filter(pl.col("timestamp") < pl.col("timestamp").quantile(0.8))
    early.write_parquet(tmp_path / "events.parquet")
    documents("tents", 50).vstack(documents("stoves", 50)).write_parquet(tmp_path / "texts.parquet")
    np.save(tmp_path / "counts.npy", counts := np.random.default_rng(0).poisson(0.5, (60, 20)))
    earlier = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    subprocess.run([sys.executable, "-P", "-c", STORE], cwd=tmp_path, env=earlier, check=True)

    for kind, data in ((TopicTrackingModel, [counts]), (IndependentTopicAnalysis, counts)):
        scores = kind.load(tmp_path / f"{kind.__name__}.npz").transform(data)
        np.testing.assert_allclose(scores, np.load(tmp_path / f"{kind.__name__}.npy"), atol=1e-4)

    before = open_release(tmp_path / "shop")
    scores = score_events(early, tmp_path / "shop", early["timestamp"].max())
    assert_frame_equal(scores, before["scores"], abs_tol=1e-4)
    (tmp_path / "events.parquet").unlink()
    events.slice(len(early)).write_parquet(tmp_path / "later.parquet")
    after = run(tmp_path / "later.parquet", tmp_path / "shop")
    same_tables(after, open_release(shop), "sessions", "orders", "sequences")
    assert [after.summary["since"][topics]["retired"] for topics in ("intents", "themes")] == [[], []]

    documents("tents", 20, 50).write_parquet(tmp_path / "more.parquet")
    themes = run_themes(tmp_path / "more.parquet", tmp_path / "texts").summary
    assert (themes["documents"], themes["since"]["themes"]["added"], themes["since"]["themes"]["born"]) == (120, 20, [])
