"""Text for people: numbers in sentences, and printing what may have come from a user's files."""

import re
from typing import TextIO


def counted(number: int, plural: str, sign: str = "") -> str:
    """Write a count, as in "1 order" and "1,200 orders". With a `sign` of "+", a change."""
    return f"{number:{sign},} {plural.removesuffix('s') if abs(number) == 1 else plural}"


def say(text: str, file: TextIO | None = None) -> None:
    """Print without control characters: a log's text may hold escape codes, which a terminal would obey."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text), file=file, flush=True)
