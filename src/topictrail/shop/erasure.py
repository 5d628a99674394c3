"""Take forgotten visitors out of batches, whether those are being read for the first time or are already stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from topictrail.events.blake2 import keyed_digests
from topictrail.events.identity import GA_ID, GA_PREFIX, GA_STARTS, PSEUDONYM, spellings
from topictrail.readers.distinct import where_matching
from topictrail.shop.filed_orders import comparable
from topictrail.shop.logins import SECONDS_TO_GET_A_COOKIE
from topictrail.workspace.batches import Tables, kept_rows, without_rows
from topictrail.workspace.folder import MARK_BYTES, ForgottenIds, Workspace

DEVICE = "device:"
_PREFIXES = {"visitors": "", "devices": DEVICE, "orders": "order:", "requests": "request:"}


@dataclass
class Traces:
    """The ids under which a workspace knows some people."""

    visitors: set[str] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    """Those that they have logged in on, and their browsers' other cookies. Another user's id may read the same."""
    orders: set[str] = field(default_factory=set)
    requests: set[str] = field(default_factory=set)
    """A pseudonym and ten minutes, in which one of them had no cookie yet. Others may share the pseudonym."""

    def update(self, other: Traces) -> None:
        for kind in _PREFIXES:
            getattr(self, kind).update(getattr(other, kind))

    def marks(self, forgotten: ForgottenIds) -> set[str]:
        return {mark for kind, prefix in _PREFIXES.items() for mark in forgotten.marks(getattr(self, kind), prefix)}

    def recognise(self, tables: Tables, forgotten: ForgottenIds) -> None:
        """Add the ids in a batch that have been forgotten."""
        ids = _distinct(tables, "visitor", "device")
        bare = where_matching(ids, GA_PREFIX, lambda some: some.str.replace(GA_PREFIX, "$1"))
        ga_ids = bare.filter(bare.str.contains(GA_ID))
        ids = pl.concat([ids, *(start + ga_ids for start in GA_STARTS)])
        self.visitors |= set(spellings(forgotten_among(ids, forgotten)))
        self.devices |= forgotten_among(ids, forgotten, DEVICE)
        written = _distinct(tables, "order_id", "other_id")
        self.add_orders(forgotten_among(pl.concat([written, _comparable(written)]), forgotten, _PREFIXES["orders"]))
        if "events" in tables:
            weak = tables["events"].filter(pl.col("visitor").str.contains(PSEUDONYM)).select(_request("visitor"))
            self.requests |= forgotten_among(weak.to_series().unique(), forgotten, _PREFIXES["requests"])

    def follow(self, tables: Tables) -> None:
        """Add the devices, cookies, first requests and filed orders that a batch shows to be theirs too."""
        for name in tables.keys() & {"events", "consents"}:
            self.devices |= set(tables[name].filter(self._is_theirs("visitor"))["device"].drop_nulls())
        if (cookies := tables.get("new_cookies")) is not None:
            theirs = cookies.filter(self._is_their_device("visitor") | self._is_their_device("other_cookie"))
            self.devices |= {*theirs["visitor"], *theirs["other_cookie"].drop_nulls()}
            self.requests |= {*theirs.select(_request("pseudonym")).to_series()}
            self.requests |= {*theirs.select(_request("pseudonym", earlier=1)).to_series()}
        if "orders" in tables:
            self.add_orders(_distinct({"orders": tables["orders"].filter(self._is_theirs("visitor"))}, "order_id"))

    def add_orders(self, ids: Iterable[str]) -> None:
        self.orders |= set(_comparable(pl.Series(list(ids), dtype=pl.String)))

    def is_their_order(self, column: str) -> pl.Expr:
        return comparable(pl.col(column)).is_in(_listed(self.orders)).fill_null(False)

    def in_rows(self, tables: Tables) -> pl.Series:
        """Mark their rows among those that a batch keeps."""
        if "orders" in tables:
            return tables["orders"].select(self._is_theirs("visitor") | self.is_their_order("order_id")).to_series()
        purchases = tables["purchases"].filter(self.is_their_order("order_id"))["purchase"]
        pages = tables["pages"]["purchase"].is_in(purchases.implode()).fill_null(False)
        is_first_request = _request("visitor").is_in(_listed(self.requests)) if self.requests else False
        is_anonymous = self._is_their_device("visitor") & pl.col("device").is_null()
        marked = tables["events"].select(self._is_theirs("visitor") | is_anonymous | is_first_request).to_series()
        return marked | pages.gather(tables["events"]["page"])

    def without(self, tables: Tables) -> Tables:
        """Return a batch's tables with their rows moved to `dropped`, and nothing that points to them."""
        unwanted = self.in_rows(tables)
        result = dict(without_rows(tables, unwanted, "forgotten") if unwanted.any() else tables)
        if "events" in result:
            # Someone else who logged in on a forgotten device stays, without the link to it.
            result["events"] = kept_rows(result).with_columns(pl.when(~self._is_their_device("device")).then("device"))
        if "refunds" in result:
            result["refunds"] = result["refunds"].filter(~self._is_theirs("visitor"), ~self.is_their_order("order_id"))
        if "consents" in result:
            is_anonymous = self._is_their_device("visitor") & pl.col("device").is_null()
            others = result["consents"].filter(~self._is_theirs("visitor"), ~is_anonymous)
            result["consents"] = others.with_columns(pl.when(~self._is_their_device("device")).then("device"))
        if "new_cookies" in result:
            result["new_cookies"] = result["new_cookies"].filter(~self._is_their_device("visitor"))
        return result

    def _is_theirs(self, column: str) -> pl.Expr:
        return pl.col(column).is_in(_listed(self.visitors)).fill_null(False)

    def _is_their_device(self, column: str) -> pl.Expr:
        return pl.col(column).is_in(_listed(self.visitors | self.devices)).fill_null(False)


def without_forgotten(tables: Tables, workspace: Workspace) -> tuple[Tables, list[str]]:
    """Return a new batch without forgotten visitors, and fingerprints of any more ids that it shows are theirs."""
    forgotten, traces = workspace.forgotten(), Traces()
    if not forgotten.fingerprints:
        return tables, []
    traces.recognise(tables, forgotten)
    recognised = traces.marks(forgotten)
    traces.follow(tables)
    return traces.without(tables), sorted(traces.marks(forgotten) - recognised)


def forgotten_among(ids: pl.Series, forgotten: ForgottenIds, prefix: str = "") -> set[str]:
    """Return what `forgotten.among` does, for a column of millions."""
    marks = keyed_digests(prefix + ids, forgotten.key, MARK_BYTES)
    return set(ids.filter(marks.is_in(_listed(set(forgotten.fingerprints)))))


def _distinct(tables: Tables, *columns: str) -> pl.Series:
    found = (table[name].drop_nulls().unique() for table in tables.values() for name in columns if name in table)
    return pl.concat([pl.Series(dtype=pl.String), *found])


def _comparable(ids: pl.Series) -> pl.Series:
    return pl.select(comparable(pl.lit(ids))).to_series()


def _listed(ids: set[str]) -> pl.Series:
    return pl.Series(list(ids), dtype=pl.String).implode()


def _request(pseudonym: str, earlier: int = 0) -> pl.Expr:
    return pl.format("{}@{}", pseudonym, pl.col("time").dt.epoch("s") // SECONDS_TO_GET_A_COOKIE - earlier)
