"""The command line. Commands import their work when they run, so that `--help` is quick."""

import gc
import io
import sys
from collections.abc import Callable
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from topictrail.cli import admin, query, run
from topictrail.errors import InputError
from topictrail.settings import describe_problem

app = App(
    name="topictrail",
    help="Shoppers' intents, purchase predictions and themes, from a shop's logs and documents.",
    version=lambda: version("topictrail"),
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_choices=False),
)
_COMMANDS: list[Callable[..., None]] = [run.demo, run.run, run.themes, run.schedule]
_COMMANDS += [query.inspect, query.score, query.audience, query.serve, admin.name, admin.rollback, admin.forget]
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A scheduler's locale may be plain ASCII.
    # Imports make a million lasting objects. Searching them for garbage, then and at exit, takes most of a second.
    gc.set_threshold(500_000)
    try:
        app(exit_on_error=False, print_error=False)
    except CycloptsError as error:
        cause = error.__cause__
        sys.exit(f"Error: {describe_problem(cause) if isinstance(cause, ValidationError) else error}")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the disk's space and permissions. The last release is unchanged.")
    finally:
        gc.freeze()
