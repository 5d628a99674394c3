"""Every setting, grouped by the step that it affects, so that a change reruns only what depends on it."""

import codecs
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

from topictrail.errors import InputError

EventKind = Literal["view", "search", "cart", "purchase"]


def _pattern(pattern: str) -> str:
    """Patterns run in Python for single requests, and in Polars for files. Pydantic has the same engine as Polars."""
    try:
        re.compile(pattern)
        SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except (re.error, SchemaError) as error:
        raise ValueError(f"not a usable regular expression ({str(error).splitlines()[-1].strip()})") from None
    return pattern


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("not an encoding; try utf-8, cp1252 or cp932") from None


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone; try UTC or Europe/Berlin") from None


def _position(column: Any) -> Any:
    """The command line gives a number as text."""
    return int(column) if isinstance(column, str) and column.isdecimal() else column


Pattern = Annotated[str, AfterValidator(_pattern)]
Encoding = Annotated[str, AfterValidator(_encoding)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)

    def part(self, group: "type[Group]") -> "Group":
        """Only the settings of one group."""
        return group.model_construct(**{name: getattr(self, name) for name in group.model_fields})


Group = TypeVar("Group", bound=Settings)


class TableSettings(Settings):
    columns: dict[str, Annotated[str | int, BeforeValidator(_position)]] = {}
    """Which column holds what, by header or by position from 1: --columns.time When, or a [columns] table."""
    encoding: Encoding = "utf-8"
    """The encoding of text files that have no byte-order mark."""
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """The zone of times that are written without one."""
    date_order: Literal["auto", "day-first", "month-first"] = "auto"
    """How to read 03/04/2026. With auto, the file must settle it."""


class ReadSettings(TableSettings):
    purchase_url: Pattern | None = None
    """A URL that matches is a purchase. Groups named order, category and revenue supply those."""
    cart_url: Pattern | None = None
    """A URL that matches is an addition to the cart."""
    search_url: Pattern | None = None
    """A URL that matches is a search."""
    ignore_url: Pattern | None = None
    """A URL that matches is dropped."""
    log_format: str | None = None
    """The server's nginx log_format or Apache LogFormat string, if it is not a standard one."""
    cookie: str | None = None
    """The cookie that identifies a visitor, if it is not a well-known one such as _ga."""
    event_names: dict[str, EventKind] = {}
    """What a table's own event names mean: --event-names.fav cart, or an [event_names] table."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark of amounts. With auto, the file must settle it."""


class ActivitySettings(TableSettings):
    url_encoding: Encoding = "utf-8"
    """The encoding of percent-escapes in URLs."""
    catalogue: str | None = None
    """A table of category, and item or URL pattern."""


class SessionSettings(Settings):
    session_gap_minutes: float = Field(default=30, ge=0.1)
    """A longer pause ends a session."""
    history_days: int | None = Field(default=None, ge=1)
    """Events this much older than the newest are dropped, and in time deleted. By default all are kept."""

    @property
    def gap_microseconds(self) -> int:
        return round(self.session_gap_minutes * 60e6)


class SeedSettings(Settings):
    seed: int = Field(default=0, ge=0, lt=2**32)
    """The same seed and input give the same results."""


class SequenceSettings(Settings):
    steps: int = Field(default=10, ge=2, le=50)
    """The sessions in a sequence, after padding."""
    dummy_tokens: int = Field(default=0, ge=0)
    """Tokens in a dummy session. The paper's have some; with 0 a dummy carries no evidence."""


class IntentSettings(SeedSettings):
    intents: Annotated[int, Field(ge=2, le=1000)] | Literal["auto"] = "auto"
    """The number of intents, or auto to choose it on held-out sessions."""
    method: Literal["cvb0", "gibbs"] = "cvb0"
    """The Topic Tracking Model's inference: expected counts, or the paper's sampler."""


class ThemeSettings(SeedSettings):
    themes: Annotated[int, Field(ge=1, le=200)] | Literal["auto"] = "auto"
    """The number of themes to start with, or auto for the most that two halves of the data agree on."""
    rotation: Literal["symmetric", "paper"] = "symmetric"
    """Rotate all themes at once, or one at a time by P(w)-weighted kurtosis."""
    weighting: Literal["auto", "damped", "paper"] = "auto"
    """Damped term counts, or the paper's reading. With auto, the paper's is for bag-of-words files alone."""
    half_life_days: float | None = Field(default=None, gt=0)
    """A document's weight in the themes halves in this time. By default none fades."""
    max_terms: int = Field(default=50_000, ge=10, le=1_000_000)
    """The themes know this many terms at most: the commonest so far."""


class DocumentThemeSettings(ThemeSettings):
    update: Literal["sketch", "exemplar"] = "sketch"
    """How documents update themes: a sketch of all so far, or the paper's exemplars."""


class PredictionSettings(SeedSettings):
    horizon_days: float = Field(default=7, gt=0)
    """The purchase probability is for this many days ahead."""
    backtest_every_days: float = Field(default=7, ge=0)
    """Repeat the backtest when the data has moved on by this much."""
    training_sample: int = Field(default=120_000, ge=1000)
    """The most moments that predictors are trained, or tested, on."""


class TokenSettings(Settings):
    languages: list[str] = []
    """ISO 639-1 codes, for stop words and stemming. By default they are recognised from the text."""
    stem: bool = False
    """Reduce words to their stems."""


class RunSettings(Settings):
    keep_releases: int = Field(default=7, ge=1)
    """Older releases, and the cache that only they use, are deleted."""
    memory_gb: float = Field(default=4, ge=1)
    """Sizes the partitions and how many run at once, and the memory past which DuckDB and the topic model spill."""

    @property
    def jobs_at_once(self) -> int:
        """Each job has threads of its own. A second fills the moments when the first is in Python."""
        return 2 if self.memory_gb >= 3 else 1


class ShopSettings(
    RunSettings,
    PredictionSettings,
    ThemeSettings,
    IntentSettings,
    SequenceSettings,
    SessionSettings,
    ActivitySettings,
    ReadSettings,
):
    """Settings for a shop's logs."""

    orders: list[str] = []
    """Files of order lines, which say what each purchase was."""
    partitions: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] | None = None
    """Groups of visitors that are worked on separately. By default, as few as fit the memory."""
    dask_scheduler: str | None = None
    """The address of a Dask scheduler, to spread the work over its cluster."""


class DocumentSettings(RunSettings, DocumentThemeSettings, TokenSettings, TableSettings):
    """Settings for a collection of documents."""


class Selection(Settings):
    """Who goes into an audience."""

    category: str | None = None
    """Visitors with this among their three likeliest categories, ranked by the chance that they buy it."""
    intent: int | None = None
    """Visitors whose current intent has this id."""
    min_probability: float = Field(default=0, ge=0, le=1)
    """The least purchase probability, from 0 to 1."""
    top: int | None = Field(default=None, ge=1)
    """At most this many visitors."""
    exclude_buyers_days: float = Field(default=7, ge=0)
    """Leave out those who ordered in this many days before the data ends."""
    suppress: Path | None = None
    """A file of visitor ids to leave out: one a line, or a table with a visitor or user_id column."""
    holdout: float = Field(default=0.1, ge=0, lt=1)
    """The share to mark as a control group. A visitor stays on the same side from one export to the next."""


def layered(kind: type[Group], remembered: dict[str, Any], config: Path | None, given: Settings | None) -> Group:
    """Settings that were given override the config file's, which override the workspace's."""
    values = remembered | (_read_config(config) if config else {})
    values |= given.model_dump(exclude_unset=True) if given else {}
    # An empty value is how a remembered setting is taken back.
    values = {name: value for name, value in values.items() if value not in ("", [""])}
    try:
        return kind.model_validate(anchored(values, Path.cwd()))
    except ValidationError as error:
        raise InputError(f"{config or 'Settings'}: {describe_problem(error)}") from None


def anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths absolute, since a later run may start in another folder."""
    values = dict(values)
    if isinstance(values.get("catalogue"), str) and values["catalogue"]:
        values["catalogue"] = str(folder / Path(values["catalogue"]).expanduser())
    if isinstance(orders := values.get("orders"), str | list):
        paths = [orders] if isinstance(orders, str) else orders
        values["orders"] = [str(folder / Path(str(path)).expanduser()) for path in paths]
    return values


def describe_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        near = get_close_matches(name, [*ShopSettings.model_fields, *DocumentSettings.model_fields], 1)
        if near == [name]:
            return f"{name!r} is a setting of the other command. Take it out."
        return f"there is no setting {name!r}. " + (f"Did you mean {near[0]!r}?" if near else "See --help.")
    # A setting that may be a number or a word has one complaint from each side.
    wanted = [other["msg"].removeprefix("Value error, ") for other in error.errors() if other["loc"][0] == name]
    return f"{name} = {problem['input']!r}: {', or '.join(wanted).replace('or Input should be', 'or')}."


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check --config.") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML ({error}). A pattern with a backslash needs single quotes.") from None
    return anchored({name.replace("-", "_"): value for name, value in values.items()}, path.resolve().parent)
