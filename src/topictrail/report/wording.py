"""Text for people: numbers in sentences, and printing what may have come from a user's files."""

import re
from datetime import date
from typing import Any, TextIO


def counted(number: int, plural: str, sign: str = "") -> str:
    """Write a count, as in "1 order" and "1,200 orders". With a `sign` of "+", a change."""
    return f"{number:{sign},} {plural.removesuffix('s') if abs(number) == 1 else plural}"


def percent(share: float) -> str:
    """Write a share to two significant digits, as in 0.42%, 4.2% and 42%."""
    if 0.995 <= share < 1:  # Not all.
        return f"{min(share, 0.999):.1%}"
    return f"{share:.{0 if share >= 0.0995 or share == 0 else 1 if share >= 0.00995 else 2}%}"


def quantity(value: float) -> str:
    """Write a mean, as in 1,200.50 and 0.00412."""
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def days(first: date, last: date) -> str:
    """Write a period, as in "28 Feb to 6 Mar 2026"."""
    start = day(first).removesuffix(f" {last.year}")
    return day(last) if first == last else f"{start} to {day(last)}"


def trend_sentence(trend: dict[str, Any], unit: str) -> str:
    """Write a row of the table `trends`, whose shares are of sessions or documents."""
    return (
        f"The {trend['kind']} “{trend['name']}” {'rose' if trend['after'] > trend['before'] else 'fell'} from "
        f"{percent(trend['before'])} of {unit} ({days(trend['before_start'], trend['before_end'])}) to "
        f"{percent(trend['after'])} ({days(trend['start'], trend['end'])})."
    )


def unlinked(text: str) -> str:
    """Put a word joiner, which does not show, into all that a reader's program would make a link or a mention of."""
    return re.sub(r"(?i)(:(?=//)|\bwww(?=\.)|@|\](?=\())", "\\1\u2060", text)


def markdown(text: str) -> str:
    """Write text so that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>&#|~!$]", r"\\\g<0>", unlinked(" ".join(text.split())))


def say(text: str, file: TextIO | None = None) -> None:
    """Print without control characters: a log's text may hold escape codes, which a terminal would obey."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text), file=file, flush=True)
