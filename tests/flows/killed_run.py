"""Run the command line again and again, each time dying without warning inside a task that has not died before."""

import importlib
import os
import signal
import sys
from pathlib import Path

from prefect.context import TaskRunContext

deaths = Path(sys.argv[1])


def run_until_killed():
    from topictrail.cli import app
    from topictrail.workspace import atomic

    def die_once_in_each_task(path, flush=atomic._flush):
        """A write is flushed just before it is renamed into place, which is the worst moment to die."""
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


# Each run is forked, so that these are imported only once. They start no threads, as Polars does.
PREFECT = ("prefect.flow_engine", "prefect.task_engine", "prefect.artifacts", "prefect.task_runners")
for library in (*PREFECT, "cyclopts", "jinja2", "numba", "sklearn.linear_model", "sklearn.feature_extraction.text"):
    importlib.import_module(library)
while child := os.fork():
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(code)
    print("killed", flush=True)
    sys.stdin.readline()  # The test looks at the workspace now.
run_until_killed()
