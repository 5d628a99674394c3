"""Join a shop's contacts to an audience. They are read for each export, and never stored."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from topictrail.api.filters import Filter, with_other_ids
from topictrail.api.selection import Selection
from topictrail.campaigns import customer_lists
from topictrail.errors import InputError
from topictrail.events.identity import GA_PREFIX
from topictrail.readers.frames import as_frame
from topictrail.readers.paths import find_files
from topictrail.readers.tables.columns import CONTACTS
from topictrail.readers.tables.contacts import read_contacts
from topictrail.readers.tables.table import Table, frame_table, open_table
from topictrail.settings import TableSettings
from topictrail.workspace.release import Release


class JoinedContacts:
    """Rows of visitors point to their contact by the column `contact`."""

    def __init__(self, selection: Selection, frame: Any, settings: TableSettings, consent: str | None) -> None:
        self._selection, self._consent = selection, consent
        table = _open(selection, frame, settings)
        self._name, self._contacts = table.path, read_contacts(table, consent)
        if consent and self._contacts.ids.is_in(self._contacts.refusing.implode()).all():
            raise InputError(
                f"{self._name}: nobody's {consent} is a clear yes, such as yes, true or 1.{self._answers()}"
            )
        if selection.format and not self._contacts.details.width:
            listed = ", ".join(self._contacts.columns.columns)
            raise InputError(
                f"{self._name}: no column is named email or phone, for a platform to match. It has: {listed}."
            )

    def joined(self, rows: pl.DataFrame, must_match: bool) -> pl.DataFrame:
        ids = self._contacts.ids.str.replace(GA_PREFIX, "$1").to_frame("visitor").with_row_index("contact")
        rows = rows.join(ids := ids.unique("visitor", keep="last"), "visitor", "left", maintain_order="left")
        if (is_padded := rows["visitor"].str.contains(r"^0\d+$")).any():
            # A spreadsheet drops an id's leading zeros. It is still known, if no other id reads the same without them.
            bare = rows["visitor"].str.strip_chars_start("0")
            found = (
                bare.set(~is_padded | bare.is_duplicated(), None)
                .to_frame()
                .join(ids, "visitor", "left", maintain_order="left")
            )
            rows = rows.with_columns(pl.col("contact").fill_null(found["contact"]))
        if must_match and not rows["contact"].count():
            raise InputError(
                f"{self._name}: none of its ids is a visitor's. They must be as in the tables, so the logs need the "
                "same user id, and a spreadsheet must not have rounded them."
            )
        return rows

    def filters(self, release: Release) -> Iterator[Filter]:
        yield Filter(pl.col("contact").is_not_null(), "are not in the contacts")
        if self._consent:
            refusing = with_other_ids(self._contacts.refusing.str.replace(GA_PREFIX, "$1"), release).implode()
            as_written = pl.lit(self._contacts.ids.is_in(refusing)).gather(pl.col("contact"))
            others = f"have no clear yes in {self._consent}{self._answers(', but such answers as {}')}"
            yield Filter(~as_written & ~pl.col("visitor").is_in(refusing), others)

    def distinct(self, rows: pl.DataFrame) -> Iterator[Filter]:
        """One person under two ids could be both contacted and held out."""
        if "email" in self._contacts.details:
            address = self._contacts.details["email"].gather(rows["contact"]).str.to_lowercase()
            if not (is_first := address.is_first_distinct() | ~address.str.contains("@").fill_null(False)).all():
                yield Filter(pl.lit(is_first), "share an e-mail address with someone who ranks higher")

    def matchable(self, rows: pl.DataFrame) -> Filter:
        found = customer_lists.can_be_matched(self._details(rows), self._selection.country)
        hint = "" if self._selection.country else " (a phone number needs its country code, or --country)"
        return Filter(pl.lit(found), f"have no e-mail address, phone number or whole address{hint}")

    def added_to(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows with their contacts' columns, or as the customer list that was asked for."""
        if platform := self._selection.format:
            return customer_lists.customer_list(self._details(rows), platform, self._selection.country)
        own = self._contacts.columns[rows["contact"]] if self._contacts.columns.width else pl.DataFrame()
        return rows.drop("contact").hstack(
            [each.alias(f"contact_{each.name}") if each.name in rows else each for each in own]
        )

    def _details(self, rows: pl.DataFrame) -> pl.DataFrame:
        details = self._contacts.details[rows["contact"]]
        return details.with_columns(
            pl.lit(None, pl.String).alias(name) for name in customer_lists.DETAILS if name not in details
        )

    def _answers(self, layout: str = " It has {}.") -> str:
        answers = [repr(answer) if answer else "blanks" for answer in self._contacts.other_answers]
        return layout.format(", ".join(answers)) if answers else ""


def _open(selection: Selection, frame: Any, settings: TableSettings) -> Table:
    if frame is None:
        files = find_files([str(selection.contacts)])
        if len(files) > 1:
            raise InputError(f"{selection.contacts}: give the contacts as one file.")
        named = {key: name for key, name in settings.columns.items() if isinstance(name, str)}
        return open_table(
            Path(str(files[0])), CONTACTS, settings.updated({"columns": None}).updated({"columns": named})
        )
    table = frame_table(as_frame(frame), "The frame of contacts", CONTACTS)
    if "user" not in table.roles:
        raise InputError("The frame of contacts has no column named user_id.")
    return table
