"""The one module that leans on Prefect's private names."""

import os
import sqlite3
from contextlib import closing

from support import command, documents


def test_a_temporary_server_records_every_task_and_log_line_before_it_stops(tmp_path):
    alone = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    documents("tents", 30).write_csv(tmp_path / "texts.csv")
    done = command(
        "themes", "texts.csv", "--themes", 2, cwd=tmp_path, env=alone | {"PREFECT_HOME": str(tmp_path / "home")}
    )
    assert (done.returncode, done.stderr) == (0, "")
    with closing(sqlite3.connect(tmp_path / "home/prefect.db")) as database:
        tasks = database.execute("select state_type, count(*) from task_run group by 1").fetchall()
        logs = [message for (message,) in database.execute("select message from log")]
    assert tasks == [("COMPLETED", 6)]
    assert 'themes: "auto" to 2, kept for later runs' in logs
