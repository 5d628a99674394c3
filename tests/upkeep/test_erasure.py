import errno
import itertools
import os
import shutil

import polars as pl
import pytest

from support import documents, dying, everything_in, invoke, line, save, write
from topictrail import InputError, open_release, score_events, track_intents, track_themes
from topictrail.upkeep.erasure import forget
from topictrail.workspace import atomic
from topictrail.workspace.folder import Workspace


def test_a_forgotten_visitor_is_nowhere_and_stays_away(server, events, tmp_path):
    mine = pl.col("user_id") == "u7"
    renamed = events.with_columns(
        user_id=pl.when(mine & (pl.col("event") != "search")).then(pl.lit("erase-me")).when(~mine).then("user_id"),
        device_id=pl.when(mine).then(pl.lit("erased-phone")),
        order_id=pl.col("order_id").replace("A7", "erased-order"),
    )
    workspace, marks = tmp_path / "w", (b"erase-me", b"erased-phone", b"erased-order")
    track_intents(save(renamed, tmp_path / "a.parquet"), workspace, intents=4)
    track_intents([], workspace, intents=5)
    assert all(mark in everything_in(workspace) for mark in marks)
    assert forget(Workspace.at(workspace), ["erase-me"]).rows == len(events.filter(mine))
    assert not [mark for mark in marks if mark in everything_in(workspace)]

    release = track_intents(save(renamed.reverse(), tmp_path / "again.parquet"), workspace)
    assert not [mark for mark in marks if mark in everything_in(workspace)]
    assert release.summary["refits"] == dict.fromkeys(["intents", "themes", "predictor"], "a visitor was erased")
    assert release.summary["visitors"] == events["user_id"].n_unique() - 1 == len(score_events(renamed, workspace))


def holding(folder, marker):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [str(path.relative_to(folder)) for path in files if marker in everything_in(path).lower()]


@pytest.fixture(scope="module")
def janes_shop(server, events, tmp_path_factory):
    """One customer has a marker in every field of a log, an event table and an orders file."""
    folder, requests, rows, orders = tmp_path_factory.mktemp("jane"), [], [], []
    urls = [
        "/track?name=Jane+Zqzqzdoe&t=zqzqzS3cr3t",
        "/search?q=0171+zqzqz5550",
        "/members/zqzqzjane77/saved",
        "/c/tents",
    ]
    for day in (10, 11, 12):
        when = {"day": f"{day}/Jan/2026", "agent": "Mozilla/5.0 (zqzqzPhone) Firefox/132.0", "address": "203.0.113.77"}
        requests += [line("09:59", "/zqzqzlanding", **when)] * (day == 10)
        for minute, url in enumerate([*urls, f"/checkout/order-received/7770{day}/?ref2=zqzqzref"]):
            request = line(f"10:0{minute}", url, extra=' "vid=zqzqzcookie"', **when)
            requests.append(request.replace(" - - ", " - zqzqzjane ").replace('512 "-"', '512 "https://zqzqz.example"'))
        for event in ("view", "view", "search", "cart", "zqzqzevent", "purchase", "refund"):
            order = f"zqzqzorder{day},{1 if event == 'refund' else 9}" if event in ("purchase", "refund") else ","
            rows.append(
                f"zqzqzjane,zqzqztablet,2026-01-{day} 15:00,{event},/zqzqzurl,"
                f"zqzqzitem,zqzqzname,zqzqzcategory,zqzqzbrand,zqzqzword,{order}"
            )
        orders += [
            f"7770{day},,,zqzqzsku,zqzqzfiled,5,zqzqzstatus",
            f"zqzqzphoned{day},zqzqzjane,2026-01-{day} 03:00,a,zqzqzphone,5,",
        ]
    header = "user_id,device_id,timestamp,event,url,item,item_name,category,brand,query,order_id,revenue"
    inputs = [
        save(events, folder / "e.parquet"),
        write(folder / "a.log", *requests),
        write(folder / "j.csv", header, *rows),
    ]
    filed = write(folder / "orders.csv", "order_id,user_id,timestamp,sku,category,revenue,status", *orders)
    track_intents(inputs, folder / "w", orders=filed, intents=5, themes=5)
    track_intents([], folder / "w", intents=4)
    return folder / "w"


@pytest.fixture
def jane(janes_shop, tmp_path):
    return shutil.copytree(janes_shop, tmp_path / "w", symlinks=True)


def test_one_persons_words_are_never_published(janes_shop):
    for word in (b"zqzqzdoe", b"zqzqzs3cr3t", b"zqzqz5550", b"zqzqzjane77", b"zqzqzlanding", b"zqzqzurl", b"zqzqzword"):
        assert holding(janes_shop / "store", word)
        assert not holding(janes_shop / "releases", word)
    assert "zqzqzcategory" in open_release(janes_shop)["order_lines"]["category"]


def test_a_marker_in_every_field_is_nowhere_once_its_person_is_erased(jane, tmp_path):
    before = open_release(jane).summary
    assert invoke("forget", "zqzqzjane", "-w", jane).stdout.startswith("Erased 37 stored rows.")
    assert holding(jane, b"zqzqz") == holding(jane, b"777010") == []
    assert b"zqzqz" not in everything_in(os.environ["PREFECT_HOME"]).lower()
    assert "zqzqzjane: already erased" in invoke("forget", "zqzqzjane", "-w", jane).stdout

    # Her old files are read again, and she logs in on a device that had browsed before.
    header = "user_id,device_id,timestamp,event,url"
    track_intents(
        write(tmp_path / "1.csv", header, ",zqzqzlaptop,2026-02-01 10:00,view,/c/tents"), jane, ignore_url="x7"
    )
    release = track_intents(write(tmp_path / "2.csv", header, "zqzqzjane,zqzqzlaptop,2026-02-02 10:00,view,/a"), jane)
    assert (holding(jane, b"zqzqz"), release.summary["visitors"]) == ([], before["visitors"] - 1)
    assert invoke("rollback", 1, "-w", jane).returncode == 0


def test_an_interrupted_erasure_is_finished_by_the_next_command(janes_shop, tmp_path):
    for fatal in itertools.accumulate(itertools.count(1, 12)):
        workspace = shutil.copytree(janes_shop, tmp_path / str(fatal), symlinks=True)
        with dying(fatal + 1) as death:
            forget(Workspace.at(workspace), ["zqzqzjane"])
        assert "zqzqzjane" not in open_release(workspace)["scores"]["visitor"]
        assert holding(workspace, b"zqzqz") == []
        if not death:
            break
    assert fatal > 30


def test_a_full_disk_is_named_and_the_erasure_is_finished_later(jane, monkeypatch):
    def full(*_, **__):
        raise pl.exceptions.ComputeError("underlying IO error: No space left on device (os error 28)")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left") as caught:
        patch.setattr(pl.DataFrame, "write_parquet", full)
        forget(Workspace.at(jane), ["zqzqzjane"])
    assert (caught.value.errno, list(jane.rglob(f"{atomic.UNFINISHED}*"))) == (errno.ENOSPC, [])
    assert invoke("audience", "-w", jane, "--to", jane.parent / "a.csv").returncode == 0
    assert holding(jane.parent, b"zqzqz") == []


def test_quotations_are_masked_and_documents_and_their_old_texts_can_be_erased(server, tmp_path):
    details = " mail pat@example.com, call +44 (0)20 7946-0958, card 4111 1111 1111 1111 on 2026-03-01"
    texts = documents("tents", 40).vstack(documents("stoves", 40)).with_columns(pl.col("text") + details)
    own = documents("tents", 3, 90).with_columns(pl.col("text") + pl.Series([" zqzqza zqzqza", " zqzqzb", " zqzqzc"]))
    own = own.with_columns(id=pl.Series(["zqzqz-ticket", "kept", "other"]))
    first = save(texts.vstack(own), tmp_path / "1.parquet")
    release = track_themes(first, workspace := tmp_path / "w", themes=2)
    assert not [
        word
        for word in ("pat@", "7946", "4111")
        if word in (release.path / "report.html").read_text("utf-8").split("<script>")[0]
    ]
    assert release["theme_examples"]["text"][0].endswith("[e-mail address], call [number], card [number] on 2026-03-01")

    track_themes(save(documents("tents", 1).with_columns(id=pl.lit("kept")), tmp_path / "2.parquet"), workspace)
    assert holding(workspace, b"zqzqzb")
    track_themes([], workspace, refit=True)
    assert (holding(workspace, b"zqzqzb"), bool(holding(workspace, b"zqzqzc"))) == ([], True)

    with pytest.raises(InputError, match="Use --document"):
        forget(Workspace.at(workspace), ["zqzqz-ticket"])
    assert invoke("forget", "--document", "zqzqz-ticket", "-w", workspace).stdout.startswith("Erased 1 stored row.")
    assert holding(workspace, b"zqzqza") == holding(workspace, b"zqzqz-ticket") == []
    release = track_themes(save(pl.read_parquet(first).reverse(), first), workspace)
    assert (release.summary["documents"], release.summary["refits"]) == (82, {"themes": "a document was erased"})
    assert holding(workspace, b"zqzqza") == holding(workspace, b"zqzqz-ticket") == holding(workspace, b"zqzqzb") == []


def test_an_item_is_not_shown_under_a_name_that_one_buyer_gave_it(server, events, tmp_path):
    is_hers, is_tent = pl.col("user_id") == "u7", pl.col("url").str.contains("tents") | (pl.col("user_id") == "u7")
    named = pl.when(event="purchase").then(pl.when(is_hers).then(pl.lit("For zqzqzjane")).otherwise(pl.lit("Dome")))
    rows = events.with_columns(
        item=pl.when(is_tent | (pl.col("category") == "tents")).then(pl.lit("77")), item_name=named
    )
    release = track_intents(save(rows, tmp_path / "e.parquet"), tmp_path / "w", intents=5)
    report = everything_in(release.path / "report.html")
    assert (b"Dome" in report, b"zqzqz" in report) == (True, False)


def test_others_stay_who_share_an_id_with_a_forgotten_device_or_order(server, tmp_path):
    rows = [
        "5,12,2026-03-01 10:00,view,/a,,",
        "5,12,2026-03-01 10:01,purchase,/a,A1,0",
        "5,12,2026-03-01 10:02,refund,/a,A1,",
        "12,40,2026-03-01 11:00,view,/a,,",
        "12,40,2026-03-02 11:01,purchase,/a,A2,9",
        "7,41,2026-03-01 11:00,view,/a,,",
        ",41,2026-03-01 10:59,view,/b,,",
    ]
    events = write(tmp_path / "e.csv", "user_id,device_id,timestamp,event,url,order_id,revenue", *rows)
    track_intents(events, workspace := tmp_path / "w")
    forget(Workspace.at(workspace), ["5"])
    for release in (open_release(workspace), track_intents(events, workspace, timezone="UTC", refit=True)):
        assert (sorted(release["scores"]["visitor"]), list(release["orders"]["order"])) == (["12", "7"], ["A2"])
    assert "logged in there as 7, whose rows stay" in invoke("forget", "41", "-w", workspace).stdout


def test_an_erasure_names_damaged_rows_and_a_run_names_a_lost_record_of_it(jane):
    events = next((jane / "store").glob("*/events.parquet"))
    whole = events.read_bytes()
    events.write_bytes(whole[:50])
    with pytest.raises(InputError, match="Nothing was erased"):
        forget(Workspace.at(jane), ["zqzqzjane"])
    events.write_bytes(whole)
    (jane / "store" / ".DS_Store").touch()
    sessions = jane / "releases" / "000001" / "sessions.parquet"
    sessions.write_bytes(b"PAR1 zqzqzjane, and then the middle of the file is lost PAR1")
    forget(Workspace.at(jane), ["zqzqzjane"])
    assert holding(jane, b"zqzqz") == []
    (jane / "forgotten.json").unlink()
    with pytest.raises(InputError, match=r"forgotten\.json: missing"):
        track_intents([], jane)


def test_a_forgotten_text_file_stays_away_and_another_of_its_name_is_read(server, tmp_path):
    for month, subject in (("jan", "tents"), ("feb", "stoves")):
        (tmp_path / month).mkdir()
        for number, text in enumerate(documents(subject, 20)["text"]):
            write(tmp_path / month / f"{number}.txt", text + " zqzqza zqzqza" * ((month, number) == ("jan", 9)))
    track_themes(tmp_path / "jan", workspace := tmp_path / "w", themes=2)
    next(workspace.glob("releases/*/models/term-counts/counts*")).write_bytes(b"damaged")
    forget(Workspace.at(workspace), [], ["9.txt"])
    assert holding(workspace, b"zqzqza") == []
    shutil.copytree(tmp_path / "jan", tmp_path / "copy")
    for folder in ("jan", "copy", "feb"):
        release = track_themes(tmp_path / folder, workspace)
    assert (release.summary["documents"], holding(workspace, b"zqzqza")) == (39, [])


def test_texts_that_a_wrong_file_replaced_return_with_their_own_file(server, tmp_path):
    good = documents("tents", 30).vstack(documents("stoves", 30))
    track_themes(save(good, tmp_path / "good.parquet"), workspace := tmp_path / "w", themes=2)
    wrong = good.with_columns(documents("boots", 60)["text"])
    track_themes(save(wrong, tmp_path / "wrong.parquet"), workspace, refit=True, force=True)
    assert invoke("rollback", "--discard", "-w", workspace).returncode == 0
    release = track_themes(tmp_path / "good.parquet", workspace, refit=True)
    assert release["document_themes"]["theme"].count() == 60
