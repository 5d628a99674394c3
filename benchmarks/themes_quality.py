"""The ITA paper's table and experiment, and how well themes match labelled classes."""

import itertools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.corpora import Collection, agreement, bag_of_words, table_one_words, tokenised
from benchmarks.peers import as_tokens, tomotopy_lda, topics_of
from benchmarks.timing import DOCS, table
from topictrail import IndependentTopicAnalysis
from topictrail.report.charts import Chart

METHODS = {"never updating": None, "the paper's update": "exemplar", "sketch": "sketch"}


def trail(counts, first, themes, update, **options):
    """The topics after the first fit, and after each further 100 documents."""
    model = IndependentTopicAnalysis(themes, update or "sketch", random_state=0, **options).fit(counts[:first])
    yield model.components_
    for start in range(first, counts.shape[0], 100):
        yield (model.partial_fit(counts[start : start + 100]) if update else model).components_


def refit(counts, themes, **options):
    return IndependentTopicAnalysis(themes, random_state=0, **options).fit(counts).components_


def run(data):
    warnings.simplefilter("ignore")
    corpora = {"LA Times": bag_of_words(data, "latimes"), "KOS": bag_of_words(data, "kos")}
    times = corpora["LA Times"]
    words = [
        (
            rotation,
            table_one_words(
                [times.terms[np.argsort(-topic)[:5]] for topic in refit(times.counts, 6, rotation=rotation)]
            ),
        )
        for rotation in ("symmetric", "paper")
    ]
    yield "table-one", table("Rotation|Words of 30", words)

    points, twenty = [], []
    for name, corpus in corpora.items():
        six, wide, cosines = refit(corpus.counts, 6), refit(corpus.counts, 20), []
        for shuffle, share in itertools.product(range(5), (50, 70, 90)):
            counts = corpus.counts[np.random.default_rng(shuffle).permutation(corpus.counts.shape[0])]
            first = counts.shape[0] * share // 100
            for method, update in METHODS.items():
                points += [
                    (name, share, shuffle, method, batch, agreement(topics, six))
                    for batch, topics in enumerate(trail(counts, first, 6, update))
                ]
            cosines.append(agreement(list(trail(counts, first, 20, "sketch"))[-1], wide) / 20)
        twenty.append((f"{name}, 15 runs", "paper", f"{np.mean(cosines):.3f}", f"{min(cosines):.3f}"))
    reuters = tokenised(data, "reuters").counts
    for weighting in ("paper", "damped"):
        *_, last = trail(reuters, reuters.shape[0] // 10, 20, "sketch", weighting=weighting)
        twenty.append(
            (
                "Reuters in date order, from the first tenth",
                weighting,
                f"{agreement(last, refit(reuters, 20, weighting=weighting)) / 20:.3f}",
                "",
            )
        )
    curves = pl.DataFrame(points, ["data", "start", "shuffle", "method", "batches", "agreement"], orient="row")
    _plot(curves)
    ends = (
        curves.group_by("data", "start", "shuffle", "method", maintain_order=True)
        .last()
        .group_by("data", "start", "method", maintain_order=True)
    )
    ends = ends.agg(text=pl.format("{} ({})", pl.col("agreement").mean().round(3), pl.col("agreement").min().round(3)))
    yield (
        "updates",
        table(
            "Data|First fit (%)|Never updating|The paper's update|Sketch", ends.pivot("method", values="text").rows()
        ),
    )
    yield "twenty", table("Data|Weighting|Mean cosine|Worst run", twenty)
    labelled = {
        "BBC": tokenised(data, "bbc"),
        "Reuters": tokenised(data, "reuters"),
        "livedoor": tokenised(data, "livedoor"),
        "LA Times": times,
    }
    yield (
        "labels",
        table(
            "Data|Themes|Method|NMI|NPMI|Diversity",
            [row for name, corpus in labelled.items() for row in _against_labels(name, corpus)],
        ),
    )


def _against_labels(name, corpus):
    filled = np.flatnonzero(corpus.counts.sum(axis=1))
    counts, labels = corpus.counts[filled], corpus.labels[filled]
    classes, sizes = np.unique(labels[labels != ""], return_counts=True)
    judged, count = np.isin(labels, classes[np.argsort(-sizes)[:10]]), min(len(classes), 10)

    with tempfile.TemporaryDirectory() as folder:
        collection = Collection(Path(folder), themes=count, weighting="paper" if name == "LA Times" else "damped")
        fit = collection.add(pl.DataFrame({"id": range(len(filled)), "text": _as_texts(counts)}))
        themes = collection.themes().fill_null(-1).to_numpy()
        terms = pl.read_parquet(fit / "terms.parquet")["term"].str.strip_prefix("t").cast(int).to_numpy()
        weights = np.zeros((len(fit.record.ids), counts.shape[1]))
        weights[:, terms] = np.load(fit / "descriptions.npy")
    nmf = NMF(count, init="nndsvda", max_iter=400, random_state=0)
    loadings = nmf.fit_transform(TfidfTransformer(sublinear_tf=True).fit_transform(counts))
    lda = tomotopy_lda(as_tokens(counts), count, 1, sweeps=300)
    results = {
        "topictrail": (themes, weights),
        "NMF": (loadings.argmax(axis=1), nmf.components_),
        "LDA": (
            np.array([document.get_topic_dist() for document in lda.docs]).argmax(axis=1),
            topics_of(lda, counts.shape[1]),
        ),
    }
    present = (counts > 0).astype(np.float32).tocsc()
    for method, (assigned, topics) in results.items():
        leading = np.argsort(-topics, axis=1)[:, :10]
        nmi = normalized_mutual_info_score(labels[judged], assigned[judged])
        yield (
            name,
            count,
            method,
            f"{nmi:.3f}",
            f"{np.mean([_npmi(present[:, terms]) for terms in leading]):.3f}",
            f"{len(np.unique(leading)) / leading.size:.2f}",
        )


def _as_texts(counts):
    """Texts whose words are the columns' numbers, so that all methods have the same counts."""
    return [" ".join(f"t{column}" for column in row.indices.repeat(row.data.astype(int))) for row in counts]


def _npmi(present):
    together = (present.T @ present).toarray() / present.shape[0] + 1e-12
    alone = np.diag(together)
    return (np.log(together / np.outer(alone, alone)) / -np.log(together))[np.triu_indices(len(alone), 1)].mean()


def _plot(curves):
    means = curves.group_by("data", "start", "method", "batches").agg(pl.col("agreement").mean()).sort("batches")
    encoding = {
        "x": {"field": "batches", "type": "quantitative", "title": "Batches of 100 added"},
        "y": {
            "field": "agreement",
            "type": "quantitative",
            "scale": {"zero": False},
            "title": "Agreement with a refit",
        },
        "color": {"field": "method", "title": None, "scale": {"range": ["#999933", "#332288", "#CC6677"]}},
        "row": {"field": "data", "title": None},
        "column": {"field": "start", "title": "Share of documents in the first fit (%)"},
    }
    spec = {"data": {"values": means.to_dicts()}, "mark": "line", "encoding": encoding, "width": 190, "height": 140}
    Chart(spec | {"resolve": {"scale": {"x": "independent"}}}).save(DOCS / "theme-updates.png")
