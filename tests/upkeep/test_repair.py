"""Workspaces that have been copied or damaged."""

import os
import shutil
import subprocess

import pytest

from support import documents, invoke, later, same_tables, save
from topictrail import InputError, open_release, track_intents, track_themes
from topictrail.upkeep.erasure import forget
from topictrail.workspace.folder import Workspace

COPIES = {
    "links followed": "cp -rL workspace copy",
    "zipped": "python3 -m zipfile -c a.zip workspace && python3 -m zipfile -e a.zip out && mv out/workspace copy",
    "link left out": "cp -r workspace copy && rm copy/latest",
    "link as a file": "cp -r workspace copy && rm copy/latest && echo releases/000001 > copy/latest",
}


@pytest.mark.parametrize("copying", COPIES.values(), ids=COPIES)
def test_a_copy_carries_on_and_is_private(own_shop, events, tmp_path, copying):
    subprocess.run(f"umask 022; {copying}; chmod -R go+rX copy", shell=True, cwd=tmp_path, check=True)
    copy, visitor = tmp_path / "copy", open_release(own_shop)["scores"]["visitor"][0]
    forget(Workspace.at(copy), [visitor])
    release = track_intents(save(later(events).head(50), tmp_path / "more.parquet"), copy)
    assert ((copy / "latest").resolve(), release.number, release.summary["intents"]) == (release.path, 3, 5)
    assert visitor not in release["scores"]["visitor"]
    assert [os.stat(path).st_mode & 0o77 for path in (copy, copy / "workspace.json")] == [0, 0]  # noqa: PTH116


def test_a_folder_that_holds_other_things_keeps_its_mode(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    with Workspace(tmp_path).locked():
        assert [path.stat().st_mode & 0o777 for path in (tmp_path, tmp_path / "releases")] == [0o755, 0o700]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("cache/split_sessions-*/time.npy", cut_short),
        ("cache/find_orders-*/orders.parquet", os.remove),
        ("latest/scores.parquet", cut_short),
        ("latest/summary.json", cut_short),
        ("latest/sessions.parquet", os.remove),
        ("settings.json", cut_short),
        ("store/*", shutil.rmtree),
        ("store/*/pages.parquet", cut_short),
    ],
)
def test_what_can_be_rebuilt_is(shop, own_shop, pattern, damage):
    for path in list(own_shop.glob(pattern)):
        damage(path)
    release = track_intents([], own_shop)
    assert release.summary["refits"] == {}
    same_tables(release, open_release(shop), "sessions", "orders", "scores")


def test_a_damaged_model_is_fitted_again_and_damage_inside_a_table_is_found(shop, own_shop):
    cut_short(own_shop / "latest/models/predictor/predictor.npz")
    assert "predictor.npz: missing or damaged" in invoke("serve", "-w", own_shop).stderr
    assert track_intents([], own_shop).summary["refits"] == {"predictor": "a stored file was damaged"}
    with next(own_shop.glob("store/*/events.parquet")).open("r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 5000)
    with pytest.raises(InputError, match=r"events\.parquet: missing or damaged.*Run again"):
        track_intents([], own_shop, session_gap_minutes=31)
    same_tables(track_intents([], own_shop), open_release(shop), "sessions")


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("workspace.json", "start a new workspace"),
        ("latest/state.json", "delete its folder"),
        ("latest/scores.parquet", "the next run rebuilds it"),
    ],
)
def test_the_rest_is_named_with_its_remedy(own_shop, tmp_path, name, remedy):
    (own_shop / name).write_bytes(b"")
    (message,) = invoke("audience", "-w", own_shop, "--to", tmp_path / "a.csv").stderr.splitlines()
    assert (f"{name.removeprefix('latest/')}: missing or damaged" in message, remedy in message) == (True, True)


def test_a_lost_batch_whose_file_is_gone_is_named_and_can_be_given_up(own_shop, events, tmp_path):
    before = set((own_shop / "store").iterdir())
    track_intents(more := save(later(events).head(50), tmp_path / "more.parquet"), own_shop)
    more.unlink()
    shutil.rmtree(*set((own_shop / "store").iterdir()) - before)
    with pytest.raises(InputError, match=r"came from .*more\.parquet.*--force"):
        track_intents([], own_shop)
    assert track_intents([], own_shop, force=True).summary["rows"]["read"] == len(events)
    assert track_intents([], own_shop).number == 3


def test_a_collections_counts_and_tables_are_rebuilt(server, tmp_path):
    texts = save(documents("tents", 40).vstack(documents("stoves", 40)), tmp_path / "a.parquet")
    first = track_themes(texts, tmp_path / "w", themes=2)
    labels = first["document_themes"]
    for path in (next(first.path.glob("models/term-counts/*.npz")), first.path / "themes.parquet"):
        cut_short(path)
    assert track_themes([], tmp_path / "w")["document_themes"].equals(labels)
