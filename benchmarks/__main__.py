"""Run the benchmarks, and write their tables and plots into docs/benchmarks.md."""

import argparse
import re
from importlib import import_module
from pathlib import Path

from benchmarks.timing import DOCS, hardware

SUITES = (
    "traffic",
    "pipeline",
    "nights",
    "remote",
    "interfaces",
    "live",
    "intents",
    "intents_quality",
    "themes_speed",
    "themes_quality",
    "new_themes",
    "findings",
    "predictions",
    "recommendations",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data, with shop/ and documents/")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    arguments = parser.parse_args()
    for suite in arguments.only:
        for name, text in import_module(f"benchmarks.{suite}").run(arguments.data.resolve()):
            print(f"\n{name}\n{text}", flush=True)
            fill(name, text)
    fill("hardware", hardware())


def fill(name, text):
    page = DOCS / "benchmarks.md"
    between = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: text + "\n", page.read_text("utf-8"), count=1), "utf-8")


main()
