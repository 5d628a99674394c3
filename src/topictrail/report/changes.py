"""What changed since the release before, and why, in plain sentences."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from topictrail.report.wording import counted
from topictrail.workspace.policy import BACKTEST_DUE
from topictrail.workspace.release import Release
from topictrail.workspace.summary import Topic, TopicChange

_MOST_NAMED = 8
_MEASURES = {
    "perplexity": "Perplexity (lower is better)",
    "agreement": "Agreement of two halves (1 is best)",
    "fit": "A document's mean cosine with its theme",
    "overlap": "Overlap of the two most alike (0 is best)",
}
_GROUNDS = {
    "intents": "more would overlap, or predict unseen visits little better",
    "themes": "it is the most that two halves of the data agree on",
}


class ChoiceTable(NamedTuple):
    sentence: str
    headings: list[str]
    rows: list[list[float | str]]


def change_sentences(release: Release) -> Iterator[str]:
    summary = release.summary
    if summary.repeats:
        yield f"This publishes the results of release {summary.repeats} again, after a name or an erasure."
    if not (since := summary.since):
        if not summary.repeats:
            yield (
                "This is the first release."
                if summary.release <= 1
                else "There is no whole release to compare this with."
            )
        return
    counts = (counted(getattr(since, name), name, "+") for name in ("rows", *summary.counted))
    yield f"Since release {since.release}: {', '.join(counts)}."
    if summary.kind == "documents" and summary.correction:
        yield summary.correction
    for topic in summary.topics:
        yield from _topic_sentences(release, topic, getattr(since, f"{topic}s"))
    if reason := summary.refits.get("predictor"):
        yield f"The predictor was tested and trained again, because {reason}."
    elif summary.kind == "shop" and (trained := summary.prediction.trained_as_of.date()) != summary.as_of.date():
        yield f"The predictor stands as it was trained and tested with the data up to {trained}."


def news(release: Release) -> list[str]:
    """Return what someone should be told of a release: refits, and themes that are new."""
    summary, told = release.summary, []
    for model, reason in summary.refits.items():
        if not (model == "predictor" and reason == BACKTEST_DUE.text):
            told.append(f"The {model} {'was' if model == 'predictor' else 'were'} refitted, because {reason}.")
    names = dict(release.table("themes").select("theme", "name").rows())
    if born := summary.since.themes.born if summary.since else []:
        told.append(f"New themes: {_listed([f'“{names[id]}”' for id in born])}.")
    return told


def choices(release: Release) -> Iterator[ChoiceTable]:
    """Yield the evidence for each number that `auto` chose."""
    for topics, choice in release.summary.choices.items():
        evidence = {heading: by_size for name, heading in _MEASURES.items() if (by_size := getattr(choice, name, None))}
        if choice and evidence:
            sizes = sorted({size for by_size in evidence.values() for size in by_size})
            rows = [[size, *(by_size.get(size, "") for by_size in evidence.values())] for size in sizes]
            sentence = f"The number of {topics} was set at {choice.chosen}, because {_GROUNDS[topics]}"
            sentence += ", with any more that each fit the documents 3% better." if choice.fit else "."
            if (now := getattr(release.summary, topics)) != choice.chosen:
                sentence += f" Those added or retired after that choice make it {now:,}."
            yield ChoiceTable(sentence, [topics.capitalize(), *evidence], rows)


def _topic_sentences(release: Release, topic: Topic, change: TopicChange) -> Iterator[str]:
    names = dict(release.table(f"{topic}_history").select("id", "name").rows())
    names |= dict(release.table(f"{topic}s").select(topic, "name").rows())
    if (reason := release.summary.refits.get(f"{topic}s")) and change.agreement is not None:
        unit = "sessions" if release.summary.kind == "shop" else "documents"
        moves, net = release.table("topic_moves").filter(kind=topic), Counter[int]()
        moved = counted(int(moves["count"].sum()), unit) + " before an order" * (topic == "intent")
        alike = f"They are {change.agreement:.0%} like the last ones"
        yield f"The {topic}s were refitted, because {reason}. {alike}, and {moved} changed {topic}."
        for _, before, after, count in moves.rows():
            net.update({before: -count, after: count})
        ranked = sorted(net.keys() - {None, *change.retired}, key=lambda id: (-abs(net[id]), id))
        for verb, sign in (("gained", 1), ("lost", -1)):
            if parts := [f"“{names[id]}” ({net[id]:+,})" for id in ranked if sign * net[id] > 0]:
                yield f"{topic.capitalize()}s that {verb} {unit}: {_listed(parts)}."
    elif not change.born and not change.retired and names:
        yield "The intents stand as they were." if topic == "intent" else "The themes all keep their ids."
    for heading, ids in (("New", change.born), ("Retired", change.retired)):
        if ids:
            yield f"{heading} {topic}s: {_listed([f'“{names[id]}”' for id in ids])}."


def _listed(parts: list[str]) -> str:
    more = len(parts) - _MOST_NAMED
    return ", ".join(parts[:_MOST_NAMED]) + (f", and {more:,} more" if more > 0 else "")
