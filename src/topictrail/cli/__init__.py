"""The command line. Commands import their work when they run, so that `--help` is quick."""

import ctypes
import gc
import io
import os
import platform
import sys
from collections.abc import Callable
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

from topictrail.cli import admin, query, run
from topictrail.errors import InputError
from topictrail.locations import without_passwords
from topictrail.settings import describe_problem

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

app = App(
    name="topictrail",
    help="Shoppers' intents, purchase predictions and themes, from a shop's logs and documents.",
    version=lambda: version("topictrail"),
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_choices=False),
)
_COMMANDS: list[Callable[..., None]] = [run.demo, run.run, run.themes, run.schedule]
_COMMANDS += [query.inspect, query.score, query.recommend, query.audience, query.measure]
_COMMANDS += [query.label, query.similar, query.serve]
_COMMANDS += [admin.name, admin.rollback, admin.forget]
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)
_theme = App(
    name="theme",
    help="Correct the themes of documents: merge some, or split one.",
    sort_key=_COMMANDS.index(admin.name),
)
_theme.command(run.merge)
_theme.command(run.split)
app.command(_theme)


def _tune_allocators() -> None:
    if "MALLOC_ARENA_MAX" not in os.environ:
        # By default each thread keeps a heap of its own, and what tasks have freed adds up to half a gigabyte.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1 + (os.cpu_count() or 1) // 4)
    # Blocks and arrays are used again, rather than given back to the system and faulted in afresh.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A scheduler's locale may be plain ASCII.
    if platform.libc_ver()[0] == "glibc":
        _tune_allocators()
    # Imports make a million lasting objects. Searching them for garbage, then and at exit, takes most of a second.
    gc.set_threshold(500_000)
    try:
        app(sys.argv[1:], exit_on_error=False, print_error=False)
    except CycloptsError as error:
        cause = error.__cause__
        sys.exit(
            without_passwords(f"Error: {describe_problem(cause) if isinstance(cause, ValidationError) else error}")
        )
    except InputError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        # Whatever reads the output, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        remedy = ". Check the disk's space and permissions, and run the command again." * bool(error.errno)
        sys.exit(f"Error: {error}{remedy}")
    finally:
        gc.freeze()
