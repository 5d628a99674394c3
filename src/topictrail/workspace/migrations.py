"""Bring a format 1 workspace up to format 2. No other module knows format 1.

Files are converted in place, each by one atomic write, and each conversion is skipped if it has been made. The caller
marks the workspace as format 2 last, so an interrupted migration is finished by whatever opens it next.
It works on plain JSON, since the records' classes describe the newest format alone.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from topictrail.workspace.atomic import UNFINISHED, link, new_folder, remove, replacing
from topictrail.workspace.batches import EVENTS_IN_A_ROW_GROUP
from topictrail.workspace.files import load_arrays, read, rewrite, save_arrays, scan

Json = dict[str, Any]
_MODELS = {
    "fit_intents": "intents",
    "update_themes": "themes",
    "train_predictor": "predictor",
    "backtest": "backtest",
    "read_documents": "corpus",
    "count_terms": "term-counts",
}
_LINE = pl.Struct({"item": pl.String, "category": pl.String, "revenue": pl.Float64})
_READ_SETTINGS = (
    "columns", "encoding", "timezone", "date_order", "purchase_url", "cart_url", "search_url", "ignore_url",
    "log_format", "cookie", "event_names", "decimal",
)  # fmt: skip
_KINDS = pl.Enum(["view", "search", "cart", "checkout", "purchase"])
_NEW_PURCHASE_FEATURES = 15
_BANDED_FEATURES = (22, 25)
"""The category classifier's columns of hours since the last event and the last order."""


def migrate(workspace: Path) -> None:
    for pattern in ("cache/*", f"store/*/{UNFINISHED}*", f"[lr]*/**/{UNFINISHED}*"):
        for leftover in list(workspace.glob(pattern)):
            remove(leftover)
    for batch in workspace.glob("store/*"):
        _migrate_batch(batch)
    # A copy that was made without links has a `latest` of its own.
    for release in {path.resolve() for path in [*workspace.glob("releases/[0-9]*"), *workspace.glob("latest")]}:
        _migrate_release(release)
    if (workspace / "latest").exists():
        _write(workspace / "settings.json", {"settings": _read(workspace / "latest/state.json")["settings"]})
    if (path := workspace / "forgotten.json").exists() and isinstance(fingerprints := _read(path), list):
        _write(path, {"fingerprints": fingerprints})


def _migrate_batch(folder: Path) -> None:
    """Name the visitors' hash, make room for checkouts, and move purchases out of JSON into a table."""
    if (path := folder / "events.parquet").exists() and "who" in scan(path).collect_schema():
        events = read(path).rename({"who": "visitor_hash"})
        events = events.with_columns(pl.col("kind").cast(pl.String).cast(_KINDS))
        rewrite(path, events, compression="lz4", row_group_size=EVENTS_IN_A_ROW_GROUP)
    if (path := folder / "pages.parquet").exists() and scan(path).collect_schema()["purchase"] == pl.String:
        pages = read(path)
        texts = pages["purchase"]
        hashes = pl.Series("purchase", [text and xxh3_64_intdigest(text.encode()) for text in texts], pl.UInt64)
        decoded = texts.str.json_decode(pl.Struct({"order_id": pl.String, "lines": pl.List(_LINE)})).struct.unnest()
        purchases = decoded.insert_column(0, hashes).drop_nulls("purchase").unique("purchase", maintain_order=True)
        lines = purchases.with_columns(position=pl.int_ranges(pl.col("lines").list.len())).explode("lines", "position")
        rewrite(folder / "purchases.parquet", lines.unnest("lines"), compression="lz4")
        category = pages["category"].fill_null(decoded["lines"].list.first().struct["category"])
        rewrite(path, pages.with_columns(hashes, category), compression="lz4")
    if "facts" in (batch := _read(folder / "batch.json")):
        _write(folder / "batch.json", _batch(batch))


def _batch(batch: Json) -> Json:
    counts = batch.pop("facts")
    unknown = {name.removeprefix("event:"): count for name, count in counts.items() if name.startswith("event:")}
    tallies = {name.lower().replace(" ", "_"): count for name, count in counts.items() if not name.startswith("event:")}
    return batch | {"tallies": tallies | {"unknown_events": unknown}}


def _migrate_release(folder: Path) -> None:
    if (summary := _read(folder / "summary.json"))["format"] == 1:
        _write(folder / "summary.json", summary := _summary(summary))
    if "recipe" in (state := _read(folder / "state.json")):
        models = {old: new for old, new in _MODELS.items() if old in state["models"]}
        for old, new in models.items():
            _migrate_model(folder / "models" / old, folder / "models" / new, summary)
        moves = {"kind": pl.String, "from": pl.Int32, "to": pl.Int32, "count": pl.UInt32}
        rewrite(folder / "topic_moves.parquet", pl.DataFrame(schema=moves))
        store = state.get("store", {"sources": []})
        for source in store["sources"]:
            source |= {"reader_hash": source.pop("recipe"), "batches": list(map(_batch, source["batches"]))}
            source["settings"] = {name: value for name, value in state["settings"].items() if name in _READ_SETTINGS}
        # Only settings that differ from their defaults were stored. One of each kind's own says which kind these are.
        kind: Json = {"orders": []} if state["kind"] == "shop" else {"languages": []}
        converted = {
            "settings": kind | state["settings"],
            "inputs": state["inputs"],
            "store": store,
            "models": {new: state["models"][old][0] for old, new in models.items()},
            "next_ids": state["next_ids"],
            "content_hash": "",
            "cache": [],
        }
        _write(folder / "state.json", converted)
    if "tables" not in (artifacts := _read(folder / "artifacts.json")):
        tables = {key: artifact for key, artifact in artifacts.items() if "rows" in artifact}
        pages = {key: artifacts[key] for key in artifacts.keys() - tables}
        _write(folder / "artifacts.json", {"tables": tables, "pages": pages})
    for old in {*_MODELS, "plan_themes"} - {"backtest"}:
        remove(folder / "models" / old)
    remove(folder / "models/backtest/facts.json")


def _summary(summary: Json) -> Json:
    if "prediction" in summary:
        summary["prediction"].setdefault("trained_as_of", summary["as_of"])
        for part in (summary["prediction"], summary["prediction"]["backtest"]):
            part.pop("occasion", None)
    del summary["changes"]
    return summary | {"format": 2}


def _migrate_model(old: Path, new: Path, summary: Json) -> None:
    facts = _read(old / "facts.json")
    if new.name == "backtest":
        _write(new / "record.json", summary["prediction"]["backtest"])
        return
    with new_folder(new) as folder:
        for path in old.iterdir():
            if path.name not in ("facts.json", "session_intents.parquet", "intents.parquet", "predictor.npz"):
                link(path, folder / path.name.replace("history", f"{new.name[:-1]}_history"))
        if new.name == "predictor":
            _migrate_predictor(old, folder)
            facts = summary["prediction"]
        elif new.name in ("intents", "themes"):
            names = dict(read(old / f"{new.name}.parquet").select(new.name[:-1], "name").rows())
            as_of = facts.get("now") and pl.from_epoch(pl.Series([facts["now"]]), "us")[0].isoformat() + "Z"
            facts |= {"names": [names[topic] for topic in facts["ids"]], "as_of": as_of or None}
            if facts["ids"]:
                (_migrate_intents if new.name == "intents" else _migrate_themes)(folder, len(facts["ids"]))
        elif new.name == "corpus":
            facts["rows"] = scan(sorted(old.glob("part-*.parquet"))).select(pl.len()).collect().item()
        else:
            facts["part_digests"] = _read(old.parent / "read_documents/facts.json")["part_digests"][: facts["parts"]]
        _write(folder / "record.json", facts)


def _migrate_intents(folder: Path, count: int) -> None:
    """Format 1 kept only the topics of all steps pooled, which is all that the next fit starts from."""
    components, shares, alpha = load_arrays(folder, ["components", "shares", "alpha"])
    header = json.dumps({"format": 1, "estimator": "TopicTrackingModel", "parameters": {"n_topics": count}})
    np.savez(folder / "model.npz", header=header, pooled_components_=components, shares_=shares, alpha_=alpha[None])
    for path in list(folder.glob("*.npy")):
        path.unlink()


def _migrate_themes(folder: Path, count: int) -> None:
    prototypes = np.load(folder / "prototypes.npy")[:, :count]
    for name in ("prototypes", "ids"):
        (folder / f"{name}.npy").unlink()
    save_arrays(folder, prototypes=prototypes)


def _migrate_predictor(old: Path, new: Path) -> None:
    """Rename its arrays, cut off their padding, and give the features that it lacks no weight."""
    with np.load(old / "predictor.npz") as archive:
        stored = dict(archive)
    intents, heads = max(np.count_nonzero(stored["lens.intent_ids"] >= 0), 1), len(stored["associations.heads"])
    if stored.get("lens.banded"):
        names = ("weights", "bounds", "features", "thresholds", "leaves")
        stored |= _without_bands(*(stored[f"category.{name}"] for name in names))
    arrays = {name: array for name, array in stored.items() if not name.startswith(("lens.", "associations."))}
    arrays |= {f"encoder.{name}": stored[f"lens.{name}"] for name in ("gap", "category_of", "exposure", "persistence")}
    arrays |= {
        "encoder.components": stored["lens.profiles"].T[:intents],
        "encoder.prior": stored["lens.prior"][0, :intents],
        "encoder.intent_ids": stored["lens.intent_ids"][:intents],
        "encodings.purchase_by_activity": stored["associations.purchase_by_activity"][:, :2],
        "encodings.purchase_by_intent": stored["associations.purchase_by_intent"][:intents],
        "encodings.top_categories": stored["associations.heads"],
        "encodings.category_by_activity": stored["associations.head_by_activity"][:, :heads],
        "encodings.category_intercepts": stored["associations.head_intercepts"][0, :heads],
        "encodings.popularity": stored["associations.popularity"],
        "encodings.category_by_intent": stored["associations.affinity"][:, :intents],
    }
    weights, bounds = arrays["purchase.weights"], arrays["purchase.bounds"]
    arrays |= {
        "purchase.weights": np.insert(weights, -1, np.zeros(_NEW_PURCHASE_FEATURES)),
        "purchase.bounds": np.pad(bounds, ((0, 0), (0, _NEW_PURCHASE_FEATURES))),
        "order_values": np.array([np.nan], np.float32),
    }
    del arrays["explanation"]
    np.savez(new / "predictor.npz", allow_pickle=False, **arrays)


def _without_bands(
    weights: np.ndarray, bounds: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray
) -> dict[str, np.ndarray]:
    """Make a classifier that saw log(1 + hours) rounded down to 0, log 3, log 9 and so on take it unrounded.

    Its thresholds move up to the end of their band, and its linear term in each such feature becomes one more tree.
    """
    levels = np.log(np.float32(3) ** np.arange(9, dtype=np.float32))
    ends = np.r_[np.nextafter(levels[1:], 0), [np.inf] * 7].astype(np.float32)
    for feature in _BANDED_FEATURES:
        splits = features == feature
        thresholds[splits] = ends[np.searchsorted(levels, thresholds[splits], side="right") - 1]
        steps = weights[feature] * np.clip(levels, *bounds[:, feature])
        features = np.vstack([features, np.full(15, feature, np.int32)])
        thresholds = np.vstack([thresholds, ends[[7, 3, 11, 1, 5, 9, 13, *range(0, 15, 2)]]])
        leaves = np.vstack([leaves, np.pad(steps, (0, 7))])
        weights[feature] = 0
    parts = {"weights": weights, "features": features, "thresholds": thresholds, "leaves": leaves}
    return {f"category.{name}": array for name, array in parts.items()}


def _read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def _write(path: Path, value: Json) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=1, ensure_ascii=False), "utf-8")
