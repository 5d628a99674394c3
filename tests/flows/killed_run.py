"""Run the command line, and die without warning inside the next piece of work that is not yet in a log of deaths."""

import os
import signal
import sys
from pathlib import Path

from topictrail.cli import app
from topictrail.workspace import atomic

deaths, flush = Path(sys.argv[1]), atomic._flush


def die_once_in_each_task(path):
    """A write is flushed just before it is renamed into place, which is the worst moment to die."""
    from prefect.context import TaskRunContext

    # Files are parsed in threads that Prefect does not know.
    task = TaskRunContext.get().task.name if TaskRunContext.get() else "read-files"
    where = f"{task} {path.name == 'releases'}"
    if where not in deaths.read_text().splitlines():
        with deaths.open("a") as log:
            log.write(where + "\n")
        os.kill(os.getpid(), signal.SIGKILL)
    flush(path)


atomic._flush = die_once_in_each_task
app(sys.argv[2:])
