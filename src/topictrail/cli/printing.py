"""Print text that may have come from a user's files."""

import re


def say(text: str) -> None:
    """Print without control characters: a log's text may hold escape codes, which a terminal would obey."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text), flush=True)
