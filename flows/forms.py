"""How a flow takes settings: its parameters are the form in Prefect's UI, where a blank field means unchanged."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from pydantic import BeforeValidator

from topictrail.settings import Changes, Settings, is_blank
from topictrail.tasks.analytics import analytics_off

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _filled(fields: Any) -> Any:
    return (
        {name: value for name, value in fields.items() if not is_blank(value)} if isinstance(fields, dict) else fields
    )


BlankIsUnchanged = BeforeValidator(_filled)


def flow(function: Callable[Parameters, Result]) -> Flow[Parameters, Result]:
    """Make a Prefect flow, without the analytics event that defining one sends."""
    with analytics_off():
        return Flow(function, persist_result=False)


def named_changes(settings: Settings | None, reset: list[str] | None) -> Changes:
    """Return the changes that a flow's `settings` and `reset` parameters name."""
    return dict.fromkeys(reset or []) | (settings.model_dump(exclude_unset=True) if settings else {})


def as_parameters(changes: Changes, kind: type[Settings]) -> dict[str, Any]:
    """Return the `settings` and `reset` parameters that name some changes, which are checked first."""
    values = kind().updated(changes).model_dump(mode="json")
    reset = [name for name, value in changes.items() if is_blank(value)]
    return {"settings": {name: values[name] for name in changes if name not in reset}, "reset": reset}
