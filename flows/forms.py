"""How a flow takes settings: its parameters are the form in Prefect's UI, where a blank field means unchanged."""

from collections.abc import Callable
from typing import Annotated, Any

from prefect import Flow
from pydantic import WithJsonSchema

from topictrail.settings import ADVANCED, Changes, Settings, in_order, is_blank
from topictrail.tasks.analytics import analytics_off
from topictrail.tasks.failures import on_crash


def form(kind: type[Settings], advanced: bool = False) -> Any:
    """Return the type of a plain dictionary, which Prefect's UI shows as the usual or the `advanced` settings."""
    fields = kind.model_json_schema()["properties"]
    shown = {name: _field(fields[name]) for name in in_order(kind) if (name in ADVANCED) == advanced}
    schema = {"type": "object", "title": "Advanced settings" if advanced else "Settings", "properties": shown}
    return Annotated[dict[str, Any], WithJsonSchema(schema)]


def _field(schema: dict[str, Any]) -> dict[str, Any]:
    """Make a field one plain box. It has no default, since one that was filled in would undo a kept setting."""
    kinds = [kind for kind in schema.get("anyOf", [schema]) if kind.get("type") != "null"]
    # A number or a word, such as auto, is typed as text. The settings' own check explains a mistake.
    field = (kinds[0] if len(kinds) == 1 else {"type": "string"}) | {
        name: schema[name] for name in ("title", "description")
    }
    return {name: value for name, value in field.items() if name != "default"}


def flow[**Parameters, Result](function: Callable[Parameters, Result]) -> Flow[Parameters, Result]:
    """Make a Prefect flow, without the analytics event that defining one sends."""
    with analytics_off():
        return Flow(function, persist_result=False, on_crashed=[on_crash])


def form_changes(settings: Changes | None, advanced: Changes | None, reset: list[str] | None) -> Changes:
    """Return the changes that a flow's `settings`, `advanced` and `reset` parameters name."""
    given = {**(settings or {}), **(advanced or {})}
    return dict.fromkeys(reset or []) | {name: value for name, value in given.items() if not is_blank(value)}
