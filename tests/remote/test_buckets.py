"""Input from a real S3 server, and copies to it and to a folder."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from servers import PASSWORD, Relay, s3_server
from support import documents, everything_in, invoke, line
from topictrail import InputError, open_release, track_intents, track_themes
from topictrail.readers.paths import named_files
from topictrail.remote.buckets import Bucket


@pytest.fixture(scope="module")
def s3():
    with s3_server() as started:
        yield started


@pytest.fixture
def relay(s3, monkeypatch):
    """All requests go through it."""
    with Relay(s3[0]) as relay:
        for name, value in (s3[1] | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.port}"}).items():
            monkeypatch.setenv(name, value)
        yield relay


def put(objects, folder=None):
    bucket = Bucket("s3://shop")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(bucket.write, objects, objects.values()))
    for key, content in objects.items() if folder else ():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(content)


def csv(table):
    return table.write_csv().encode()


def copied(prefix, table):
    bucket = Bucket("s3://shop")
    marker = json.loads(b"".join(bucket.read(f"{prefix}/latest.json")))
    parts = (pl.read_parquet(io.BytesIO(b"".join(bucket.read(f"{prefix}/{name}")))) for name in marker["tables"][table])
    return marker["release"], pl.concat(parts)


def test_over_a_thousand_objects_give_what_the_same_files_do_and_are_downloaded_once(server, relay, tmp_path):
    def visit(number):
        pages = [f"/c/{('tents', 'stoves')[number % 2]}?size={size}" for size in range(4)] + [
            f"/done?order={1000 + number}"
        ] * (number % 3 == 0)
        return "".join(
            line(f"10:0{minute}", url, day=f"{1 + number % 28:02}/Mar/2026").replace("- -", f"- u{number % 400}") + "\n"
            for minute, url in enumerate(pages)
        )

    objects = {f"big/logs/{number % 7}/{number}.log": visit(number).encode() for number in range(1100)}
    orders = pl.DataFrame({"order_id": range(1000, 2100, 3), "item": "pole", "revenue": 5})
    objects |= {
        "big/orders.csv": csv(orders),
        "big/catalogue.csv": b"item,category\npole,tents\n",
        "big/logs/_SUCCESS": b"",
    }
    put(objects, tmp_path)
    settings = {"purchase_url": r"^/done\?order=(?P<order>\d+)", "intents": 2, "themes": 2}
    local, remote = (
        track_intents(
            f"{root}/logs", tmp_path / name, orders=f"{root}/orders.csv", catalogue=f"{root}/catalogue.csv", **settings
        )
        for root, name in ((tmp_path / "big", "local"), ("s3://shop/big", "remote"))
    )
    assert (remote.summary["files"], set(remote["orders"]["category"])) == (1100, {"tents"})
    for name in ("orders", "sessions", "intents", "scores"):
        assert remote[name].sort(pl.first(), pl.nth(1)).equals(local[name].sort(pl.first(), pl.nth(1))), name

    read, downloads = Bucket.read, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Bucket, "read", lambda self, key: downloads.append(key) or read(self, key))
        put({"big/logs/new.log": visit(1101).encode()})
        assert track_intents("s3://shop/big/logs/", tmp_path / "remote").summary["files"] == 1101
    assert downloads == ["big/logs/new.log"]
    assert PASSWORD.encode() not in everything_in(tmp_path / "remote")


def test_prefixes_and_globs_name_objects_as_folders_and_globs_name_files(relay):
    put(
        dict.fromkeys(
            ["find/a.log", "find/a.log.1", "find/2026/b c#%é.log", "find/.hidden/d.log", "finder/e.log"], b"!"
        )
    )
    found = {
        "find": ["2026/b c#%é.log", "a.log", "a.log.1"],
        "find/a.log": ["a.log"],
        "find/a.*": ["a.log", "a.log.1"],
        "find/*.log": ["a.log"],
        "find/**/*.log": ["2026/b c#%é.log", "a.log"],
        "find/20*": ["b c#%é.log"],
    }
    assert {key: list(named_files([f"s3://shop/{key}"]).values()) for key in found} == found
    assert b"".join(Bucket("s3://shop").read("find/2026/b c#%é.log")) == b"!"


def test_wrong_credentials_and_names_are_refused_with_their_cause(server, relay, tmp_path, monkeypatch):
    put({"wrong/x.csv": b"colour,size\nred,1\n"})
    for url, cause in (("shop/nothing", "no such file"), ("shop/wrong", r"s3://shop/wrong/x\.csv: cannot be read")):
        with pytest.raises(InputError, match=cause):
            track_themes(f"s3://{url}", tmp_path / "w")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    for url in ("s3://shop/wrong/", "s3://shop/wrong/x.csv"):
        with pytest.raises(InputError, match=r"access was refused .* AWS_SECRET_ACCESS_KEY"):
            track_themes(url, tmp_path / "w")


def test_a_connection_that_is_cut_while_reading_or_copying_loses_nothing(server, relay, tmp_path, no_retries):
    put({"cut/in/a.csv": csv(documents("tents", 5000).vstack(documents("stoves", 5000)))})
    relay.cut_after, workspace = 20_000, tmp_path / "w"
    with pytest.raises(OSError, match="the request failed"):
        track_themes("s3://shop/cut/in", workspace, themes=2)
    relay.cut_after = None
    assert (
        track_themes("s3://shop/cut/in", workspace, themes=2, publish="s3://shop/cut/out").summary["documents"]
        == 10_000
    )

    relay.cut_after, cuts = 20_000, relay.cuts
    with pytest.raises(InputError, match="Release 2 is whole, but was not copied"):
        track_themes(documents("tents", 5, 5000), workspace)
    relay.cut_after = None
    assert (relay.cuts > cuts > 0, copied("cut/out", "themes")[0], open_release(workspace).number) == (True, 1, 2)
    assert "Release 2 was copied to s3://shop/cut/out" in invoke("themes", "-w", workspace).stdout
    assert copied("cut/out", "document_themes")[1].equals(open_release(workspace)["document_themes"])

    invoke("forget", "--document", "tents-0", "-w", workspace)
    release, table = copied("cut/out", "document_themes")
    assert (release, "tents-0" in table["document"]) == (3, False)
    assert len({each["path"].split("/")[3] for each in Bucket("s3://shop").objects("cut/out/releases")}) == 1


def test_a_folders_copy_follows_rollbacks_names_and_erasures(add, tmp_path):
    workspace, copy = tmp_path / "w", tmp_path / "out"
    add(documents("tents", 20), documents("stoves", 20), themes=2)
    add(documents("tents", 5, 20), publish=copy)
    assert len(pl.read_parquet(copy / "latest/document_themes.parquet")) == 45
    invoke("rollback", "-w", workspace)
    assert len(pl.read_parquet(copy / "latest/document_themes.parquet")) == 40
    invoke("name", "theme", 0, "Mine", "-w", workspace)
    assert pl.read_parquet(copy / "latest/themes.parquet")["name"][0] == "Mine"
    invoke("forget", "--document", "stoves-13", "-w", workspace)
    assert (b"stoves-13" in everything_in(copy), b"stoves-12" in everything_in(copy)) == (False, True)

    with pytest.raises(InputError, match="holds another workspace's tables"):
        track_themes(documents("boots", 20), tmp_path / "other", publish=copy)
    with pytest.raises(InputError, match="would be read as input"):
        track_themes(tmp_path, workspace)
    with pytest.raises(InputError, match="would be read as input"):
        track_themes(tmp_path / "o*", workspace)
