"""Every setting, grouped by what it affects, and the one rule by which a run changes them."""

import codecs
import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

from topictrail.errors import InputError
from topictrail.locations import located

EventKind = Literal["view", "search", "cart", "checkout", "purchase", "refund"]
OrderStatus = Literal["paid", "failed", "cancelled", "voided", "unpaid", "test", "refunded"]
WorkspaceKind = Literal["shop", "documents"]
Changes = Mapping[str, Any]
"""The settings that a run names, with their new values as the user gave them."""


def _pattern(pattern: str) -> str:
    """Check a pattern with Pydantic's regular expression engine, which is the one that Polars will run it on."""
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError as error:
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
    except KeyError, ValueError, OSError:
        raise ValueError("not a time zone; try UTC or Europe/Berlin") from None


def _number(value: Any) -> Any:
    """Turn digits into a number, since the command line gives everything as text."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _absolute(path: Any) -> Any:
    """Make a path absolute, since a later run may start in another folder."""
    return located(path) if isinstance(path, str | Path) else path


def _folder_or_name(model: Any) -> Any:
    """Take for a folder all that looks like one, so that a slip is never asked of the hub."""
    is_a_name = isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) and not Path(model).parent.exists()
    return model if is_a_name else _absolute(model)


Pattern = Annotated[str, AfterValidator(_pattern)]
Encoding = Annotated[str, AfterValidator(_encoding)]
File = Annotated[str, BeforeValidator(_absolute)]


class SettingChange(BaseModel):
    name: str
    before: JsonValue
    after: JsonValue

    def __str__(self) -> str:
        return f"{self.name}: {shown(self.before)} to {shown(self.after)}"


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True, validate_default=True
    )

    def updated(self, changes: Changes) -> Self:
        """Return these settings with the `changes` made. A blank value brings back the default, or removes a key."""
        values = self.model_dump()
        for name, value in changes.items():
            if value and isinstance(value, dict) and isinstance(values.get(name), dict):
                value = {key: each for key, each in (values[name] | value).items() if not is_blank(each)}
            if name in values and is_blank(value):
                del values[name]
            else:
                values[name] = value
        try:
            return self.model_validate(values)
        except ValidationError as error:
            raise InputError(describe_problem(error)) from None

    def changes_from(self, earlier: Settings) -> list[SettingChange]:
        before, after = earlier.model_dump(mode="json"), self.model_dump(mode="json")
        return [SettingChange(name=n, before=before[n], after=after[n]) for n in after if before[n] != after[n]]

    def part[Group: Settings](self, group: type[Group]) -> Group:
        """Return one group of these settings, so that a task depends on no others."""
        return group.model_construct(**{name: getattr(self, name) for name in group.model_fields})


class TableSettings(Settings):
    columns: dict[str, Annotated[str | int, BeforeValidator(_number)]] = {}
    """Which column holds what, by header or by position from 1: --columns.time When, or a [columns] table."""
    encoding: Encoding = "utf-8"
    """The encoding of text files that have no byte-order mark."""
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """The zone of times that are written without one."""
    date_order: Literal["auto", "day-first", "month-first"] = "auto"
    """How to read 03/04/2026. With auto, the file must settle it."""


class DocumentTableSettings(TableSettings):
    by: Annotated[list[str], BeforeValidator(_listed), AfterValidator(lambda names: list(dict.fromkeys(names)))] = []
    """Columns to keep, such as a rating or product. The report shows the themes by each."""


class ReadSettings(TableSettings):
    purchase_url: Pattern | None = None
    """A URL that matches is a purchase. Groups named order, category and revenue supply those."""
    cart_url: Pattern | None = None
    """A URL that matches is an addition to the cart."""
    checkout_url: Pattern | None = None
    """A URL that matches is a step of the checkout, unless it is a purchase or an addition to the cart."""
    search_url: Pattern | None = None
    """A URL that matches is a search."""
    view_url: Pattern | None = None
    """A URL that matches is a page view, even if it looks like a background call, as a headless shop's do."""
    ignore_url: Pattern | None = None
    """A URL that matches is dropped."""
    log_format: str | None = None
    """The server's nginx log_format or Apache LogFormat string, if it is not a standard one."""
    cookie: str | None = None
    """The cookie that identifies a visitor, if it is not a well-known one such as _ga."""
    event_names: dict[str, EventKind] = {}
    """What a table's own event names mean: --event-names.fav cart, or an [event_names] table."""
    order_statuses: dict[str, OrderStatus] = {}
    """What a shop's own statuses mean: --order-statuses.Storno cancelled, or an [order_statuses] table."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark of amounts. With auto, the file must settle it."""


class ActivitySettings(TableSettings):
    url_encoding: Encoding = "utf-8"
    """The encoding of percent-escapes in URLs."""
    catalogue: File | None = None
    """A table of category, and item or URL pattern."""


class CurrencySettings(Settings):
    currency: Annotated[str, AfterValidator(str.upper)] | None = None
    """The currency of the results, such as EUR. By default, that of the orders."""
    rates: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = {}
    """What one unit of each other currency is worth in it: --rates.USD 0.92, or a [rates] table."""


class VocabularySettings(Settings):
    least_visitors: int = Field(default=5, ge=1)
    """A piece of a URL or a search word is modelled and shown only once this many visitors have used it."""
    ignore_activities: Annotated[list[str], BeforeValidator(_listed)] = []
    """Activities that are site furniture, and never describe an intent or a theme."""
    keep_activities: Annotated[list[str], BeforeValidator(_listed)] = []
    """Activities, or URL parameters, that matter although they look like site furniture or tracking."""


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


class IntentSettings(SeedSettings):
    steps: int = Field(default=10, ge=2, le=50)
    """The sessions in a sequence, after padding."""
    dummy_tokens: int = Field(default=0, ge=0)
    """Tokens in a dummy session. The paper's have some; with 0 a dummy carries no evidence."""
    intents: Annotated[int, Field(ge=2, le=1000)] | Literal["auto"] = "auto"
    """The number of intents, or auto for a few distinct ones that held-out sessions bear out."""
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
    training_sample: int = Field(default=120_000, ge=1000)
    """The most examples that predictors are trained, or tested, on."""


class TokenSettings(Settings):
    languages: list[str] = []
    """ISO 639-1 codes, for stop words and stemming. By default each document's own is recognised."""
    stem: bool = False
    """Reduce words to their stems."""
    stop_words: Annotated[list[str], BeforeValidator(_listed)] = []
    """More words that describe no theme, such as your own brand."""


class EmbeddingSettings(Settings):
    embedding_model: Annotated[str, BeforeValidator(_folder_or_name)] | None = None
    """Group texts by meaning, with this ONNX model: a folder, or a name on Hugging Face's hub, which is downloaded."""


class DeliverySettings(Settings):
    publish: File | None = None
    """Copy each release's tables to this folder, s3://bucket/prefix or postgresql://user@host/database."""
    notify: str | None = None
    """A Prefect notification block, such as slack-webhook/data-team, to tell of failures, refits and new themes."""
    stale_after_days: float = Field(default=2, gt=0)
    """A scheduled run fails when its input has brought nothing new for longer than this."""
    password_block: str | None = None
    """The name of a Prefect Secret block that holds PostgreSQL's password. By default it is taken from PGPASSWORD."""


class RunSettings(DeliverySettings):
    keep_releases: int = Field(default=7, ge=1)
    """Older releases, and the cache that only they use, are deleted."""
    memory_gb: float = Field(default=4, ge=1)
    """Sizes the partitions and how many run at once, and the memory past which DuckDB and the topic model spill."""

    @property
    def jobs_at_once(self) -> int:
        """How many tasks run together. Each has its own threads; a second works while the first is in Python."""
        return 2 if self.memory_gb >= 3 else 1


class ShopSettings(
    RunSettings,
    PredictionSettings,
    ThemeSettings,
    IntentSettings,
    SessionSettings,
    VocabularySettings,
    CurrencySettings,
    ActivitySettings,
    ReadSettings,
):
    """Settings for a shop's logs."""

    kind: ClassVar[WorkspaceKind] = "shop"
    backtest_every_days: float = Field(default=7, ge=0)
    """Repeat the backtest, and train the predictor again, when the data has moved on by this much."""
    orders: Annotated[list[File], BeforeValidator(_listed)] = []
    """Files or tables of order lines, which say what each purchase was."""
    partitions: Annotated[Literal[1, 2, 4, 8, 16, 32, 64, 128, 256], BeforeValidator(_number)] | None = None
    """Groups of visitors that are worked on separately. By default, as few as fit the memory."""
    dask_scheduler: str | None = None
    """The address of a Dask scheduler, to spread the work over its cluster."""


class DocumentSettings(RunSettings, DocumentThemeSettings, EmbeddingSettings, TokenSettings, DocumentTableSettings):
    """Settings for a collection of documents."""

    kind: ClassVar[WorkspaceKind] = "documents"


MODEL_SETTINGS: dict[str, tuple[type[Settings], ...]] = {
    "intents": (SessionSettings, VocabularySettings, IntentSettings),
    "themes": (SessionSettings, VocabularySettings, TokenSettings, EmbeddingSettings, DocumentThemeSettings),
    "predictor": (ReadSettings, ActivitySettings, SessionSettings, IntentSettings, ThemeSettings, PredictionSettings),
}
"""A change to one of these refits that model. Other settings reach it only by changing its data."""
LEADING = (
    "purchase_url", "orders", "catalogue", "cart_url", "checkout_url", "intents", "themes", "by", "stop_words",
    "embedding_model", "history_days", "publish", "notify",
)  # fmt: skip
"""The settings that people change, which the form and --help show first."""
ADVANCED = (
    "steps", "dummy_tokens", "method", "rotation", "weighting", "update", "max_terms", "training_sample", "partitions",
    "seed",
)  # fmt: skip
"""The papers' switches, and others that few need."""
type WorkspaceSettings = ShopSettings | DocumentSettings


def in_order(kind: type[Settings]) -> list[str]:
    """Return the names of a workspace's settings, from the leading ones to the advanced."""
    others = [name for name in kind.model_fields if name not in (*LEADING, *ADVANCED)]
    return [name for name in (*LEADING, *others, *ADVANCED) if name in kind.model_fields]


def is_blank(value: Any) -> bool:
    return value is None or value in ("", [""], [], {})


def shown(value: JsonValue) -> str:
    """Write a setting's value for a message."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "none" if is_blank(value) else json.dumps(value, ensure_ascii=False)


def describe_changes(before: Settings, after: Settings) -> list[str]:
    return [f"{change}, kept for later runs" for change in after.changes_from(before)]


def describe_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        near = get_close_matches(name, [*ShopSettings.model_fields, *DocumentSettings.model_fields], 1)
        if near == [name]:
            return f"{name!r} is a setting of the other command. Take it out."
        return f"there is no setting {name!r}. " + (
            f"Did you mean {near[0]!r}?" if near else "The manual's page on settings lists them."
        )
    # A setting that may be a number or a word has one complaint from each side.
    wanted = [other["msg"].removeprefix("Value error, ") for other in error.errors() if other["loc"][0] == name]
    return f"{name} = {problem['input']!r}: {', or '.join(wanted).replace('or Input should be', 'or')}."
