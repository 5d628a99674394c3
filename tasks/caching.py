"""Make a function that fills a folder into a Prefect task that is cached by content."""

import errno
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from topictrail.workspace.steps import Step, build

Arguments = ParamSpec("Arguments")
_LASTING = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS}


def is_passing(_task: object, _run: object, state: State) -> bool:
    """A network drive's hiccup is worth another try. Bad input and a full disk are not."""
    fault = state.data
    return isinstance(fault, OSError) and not is_lasting(fault)


def is_lasting(fault: OSError) -> bool:
    # Polars gives the number only in its message.
    return fault.errno in _LASTING or any(f"os error {number})" in str(fault) for number in _LASTING)


def retried(name: str, description: str | None = None) -> Callable[[Callable[..., Any]], Task[..., Any]]:
    """Prefect's own cache is off: it cannot see a change to a file, a helper or a query."""
    return task(
        name=name,
        description=description,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=2,
        retry_delay_seconds=[1, 10],
        retry_condition_fn=is_passing,
    )


Deferred = Callable[[], tuple[tuple[Any, ...], dict[str, Any]]]


class Call(NamedTuple):
    task: Task[..., Any]
    arguments: Deferred
    """Behind a function, where Prefect does not walk or rebuild them."""
    upstream: list[Step]
    """The steps among them, from which Prefect draws the run's graph."""


class Cached(Generic[Arguments]):
    """Positional arguments are the step's ingredients, and keyword arguments its context: see `build`.

    The context's `previous` is the step's own earlier result, which stands unless `refit` is set.
    Its `shortcut` is an earlier result that saves work and changes nothing, so the key leaves it out.
    """

    def __init__(self, work: Callable[Concatenate[Path, Arguments], dict[str, Any] | None]) -> None:
        def run(cache: Path, arguments: Deferred, upstream: list[Step]) -> Step | State:
            ingredients, context = arguments()
            standing = None if context.get("refit") else context.get("previous")
            step = build(
                cache,
                work.__name__,
                lambda out: work(out, *ingredients, **context),
                ingredients,
                context | {"shortcut": None},
                standing,
            )
            return Completed(name="Cached", data=step) if step.cached else step

        self.task = retried(work.__name__.replace("_", "-"), work.__doc__)(run)

    def __call__(self, *ingredients: Arguments.args, **context: Arguments.kwargs) -> Call:
        return Call(self.task, lambda: (ingredients, context), list(_steps_in([*ingredients, *context.values()])))


def _steps_in(values: Iterable[Any]) -> Iterator[Step]:
    for value in values:
        if isinstance(value, Step):
            yield value
        elif isinstance(value, list | tuple):
            yield from _steps_in(value)
