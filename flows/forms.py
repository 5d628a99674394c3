"""How a flow takes settings: its parameters are the form in Prefect's UI, where a blank field means unchanged."""

from collections.abc import Callable
from typing import Annotated, Any, ParamSpec, TypeVar

from prefect import Flow
from pydantic import WithJsonSchema

from topictrail.settings import Changes, Settings, is_blank
from topictrail.tasks.analytics import analytics_off

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def form(kind: type[Settings]) -> Any:
    """Return the type of a flow's `settings`: a plain dictionary, which Prefect's UI shows as the fields of `kind`."""
    schema = kind.model_json_schema()
    for field in schema["properties"].values():
        del field["default"]  # A field that was filled in with its default would undo a kept setting.
    return Annotated[dict[str, Any], WithJsonSchema(schema)]


def flow(function: Callable[Parameters, Result]) -> Flow[Parameters, Result]:
    """Make a Prefect flow, without the analytics event that defining one sends."""
    with analytics_off():
        return Flow(function, persist_result=False)


def form_changes(settings: Changes | None, reset: list[str] | None) -> Changes:
    """Return the changes that a flow's `settings` and `reset` parameters name."""
    return dict.fromkeys(reset or []) | {name: value for name, value in (settings or {}).items() if not is_blank(value)}
