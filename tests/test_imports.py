import os
import subprocess
import sys


def test_help_and_the_public_names_do_not_import_prefect():
    program = "import sys, topictrail.cli; from topictrail import *; assert 'prefect' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


SNAPSHOT = """
import csv, gc, importlib, logging, os, pkgutil
import numba, polars, sklearn.ensemble  # What they change is their own doing.
from prefect import flow

def state():
    return dict(os.environ), csv.field_size_limit(), gc.get_threshold(), gc.get_freeze_count(), [*logging.root.handlers]

before = state()
import topictrail
for module in pkgutil.walk_packages(topictrail.__path__, "topictrail."):
    if module.name != "topictrail.__main__":
        importlib.import_module(module.name)
assert state() == before
"""


def test_importing_any_module_changes_nothing_in_the_process():
    environment = {
        name: value for name, value in os.environ.items() if "ANALYTICS" not in name and name != "DO_NOT_TRACK"
    }
    subprocess.run([sys.executable, "-P", "-c", SNAPSHOT], env=environment, check=True)
