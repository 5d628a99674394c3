"""Every visitor's events as a release keeps them: numbers alone, in files that are read a visitor at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from topictrail.events.identity import stable_hash
from topictrail.events.schema import PAGE_COLUMNS
from topictrail.models.incidence import Incidence
from topictrail.prediction.predictor import Predictor
from topictrail.recommendation.products import Products
from topictrail.recommendation.recommender import Purchases, RecommenderRecord
from topictrail.shop.event_arrays import EventArrays
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.workspace.atomic import link, replacing
from topictrail.workspace.cache import TaskResult
from topictrail.workspace.files import ArrayFile, load_arrays, read, save_arrays
from topictrail.workspace.records import Record
from topictrail.workspace.summary import Prediction

_OF_AN_EVENT = ("time", "kind", "page", "channel")
_PAGE_ARRAYS = ("activity_starts", "activities", "product", "page_id")


class Logins(NamedTuple):
    """The hashes of devices, sorted, and of the user who last logged in on each."""

    device: np.ndarray
    user: np.ndarray


class HistoriesRecord(Record):
    parts: int


def index_histories(
    out: Path, shop: Shop, fitted: TaskResult[Prediction], recommender: TaskResult[RecommenderRecord]
) -> HistoriesRecord:
    """Link the partitions' events, and describe their pages and purchases as tonight's models number them."""
    pages, products = Pages.load(shop.all_pages), Products.load(recommender.path)
    predictor = Predictor.load(fitted.path).with_categories(pages.categories())
    predictor.save(out)
    arrays = *pages.matrix(predictor.encoder.terms).rows(), products.of_pages(pages), page_ids(pages)
    save_arrays(out, **dict(zip(_PAGE_ARRAYS, arrays, strict=True)))
    save_arrays(out, **_prefixed("bought", purchases_of(read(shop.orders / "order_lines.parquet"), products)._asdict()))
    devices = pl.DataFrame(map(stable_hash, read(shop.links / "devices.parquet")["device", "visitor"])).sort("device")
    logins = Logins(*(column.to_numpy() for column in devices))
    save_arrays(out, **_prefixed("logins", logins._asdict()))
    for number, partition in enumerate(shop.partitions):
        for name in EventArrays._fields:
            link(partition / f"{name}.npy", out / f"{number}-{name}.npy")
        np.save(out / f"{number}-visitor_hash.npy", read(partition / "visitors.parquet")["visitor_hash"].to_numpy())
    return HistoriesRecord(parts=len(shop.partitions))


def page_ids(pages: Pages) -> np.ndarray:
    """Return a hash of each page, by which a posted event's is known for one that the visitor has seen before."""
    texts = pages.table.select(pl.concat_str(pl.col(PAGE_COLUMNS[:-1]).fill_null(""), separator="\n")).collect()
    return stable_hash(texts.to_series()).to_numpy().astype(np.int32)


def purchases_of(lines: pl.DataFrame, products: Products) -> Purchases:
    """Return the products in some lines of orders, by the hashes of their buyers."""
    owner, time = stable_hash(lines["visitor"]).to_numpy(), lines["time"].to_physical().to_numpy()
    return Purchases.of(owner, time, products.of_lines(lines))


@dataclass(frozen=True)
class Histories:
    folder: Path
    hashes: list[np.ndarray]
    """Those of each part's visitors. Each part has one of some equal ranges."""
    starts: list[np.ndarray]
    files: list[list[ArrayFile]]
    """Of each part, the `_OF_AN_EVENT` arrays."""
    activity_starts: np.ndarray
    activities: np.ndarray
    product: np.ndarray
    page_id: np.ndarray
    bought: Purchases
    logins: Logins

    @classmethod
    def load(cls, result: TaskResult[HistoriesRecord]) -> Histories:
        def arrays(prefix: object, names: tuple[str, ...]) -> list[np.ndarray]:
            return load_arrays(result.path, [f"{prefix}-{name}" for name in names])

        numbers = range(result.record.parts)
        hashes, firsts = (
            [arrays(number, (name,))[0] for number in numbers] for name in ("visitor_hash", "visitor_starts")
        )
        starts, activities, product, page_id = load_arrays(result.path, _PAGE_ARRAYS)
        bought, logins = Purchases(*arrays("bought", Purchases._fields)), Logins(*arrays("logins", Logins._fields))
        files = [[ArrayFile(result / f"{number}-{name}.npy") for name in _OF_AN_EVENT] for number in numbers]
        return cls(result.path, hashes, firsts, files, starts, activities, product, page_id, bought, logins)

    def parts(self) -> Iterator[EventArrays]:
        for number in range(len(self.hashes)):
            yield EventArrays(*load_arrays(self.folder, [f"{number}-{name}" for name in EventArrays._fields]))

    def matrix(self, terms: int) -> Incidence:
        """Return the (pages, activities) matrix."""
        return Incidence.of(self.activity_starts, self.activities, terms)

    def knows(self, visitor_hash: int) -> bool:
        _, start, stop = self._find(visitor_hash)
        return stop > start

    def events(self, visitor_hash: int) -> list[np.ndarray]:
        """Return the time, kind, page and channel of each of a visitor's events."""
        number, start, stop = self._find(visitor_hash)
        return [file.read(start, stop) for file in self.files[number]]

    def last_user(self, device_hash: int) -> int | None:
        place = self.logins.device.searchsorted(np.uint64(device_hash))
        is_known = place < len(self.logins.device) and self.logins.device[place] == device_hash
        return int(self.logins.user[place]) if is_known else None

    def _find(self, visitor_hash: int) -> tuple[int, int, int]:
        """Return the part that would hold a visitor, and the range of their events, which may be empty."""
        number = visitor_hash * len(self.hashes) >> 64
        starts, hashes = self.starts[number], self.hashes[number]
        place = hashes.searchsorted(np.uint64(visitor_hash))
        is_known = place < len(hashes) and hashes[place] == visitor_hash
        return number, int(starts[place]), int(starts[place + is_known])


def erase_histories(result: TaskResult[HistoriesRecord], visitor_hashes: np.ndarray, device_hashes: np.ndarray) -> None:
    """Blank visitors in place, so that every file lines up with the others whenever this is killed."""
    histories = Histories.load(result)

    def rewrite(prefix: object, arrays: dict[str, np.ndarray]) -> None:
        for name, array in _prefixed(prefix, arrays).items():
            with replacing(result / f"{name}.npy") as temporary:
                np.save(temporary, array)

    for number, (part, hashes) in enumerate(zip(histories.parts(), histories.hashes, strict=True)):
        if (is_theirs := np.isin(hashes, visitor_hashes)).any():
            is_blank = is_theirs.repeat(np.diff(part.visitor_starts))
            rewrite(number, {name: getattr(part, name) * ~is_blank for name in _OF_AN_EVENT})
            rewrite(number, {"visitor_hash": _without(hashes, is_theirs)})
    if (is_theirs := np.isin(histories.bought.owner, visitor_hashes)).any():
        blank = {"product": histories.bought.product * ~is_theirs, "time": histories.bought.time * ~is_theirs}
        rewrite("bought", blank | {"owner": _without(histories.bought.owner, is_theirs)})
    device, user = histories.logins
    if (is_theirs := np.isin(device, device_hashes) | np.isin(user, visitor_hashes)).any():
        rewrite("logins", {"user": user * ~is_theirs, "device": _without(device, is_theirs)})


def _without(hashes: np.ndarray, is_erased: np.ndarray) -> np.ndarray:
    """Replace some sorted hashes by the one before, which a search finds first."""
    return np.maximum.accumulate(np.where(is_erased, 0, hashes))


def _prefixed(prefix: object, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}-{name}": array for name, array in arrays.items()}
