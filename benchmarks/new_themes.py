"""Whether new subjects are noticed, and how well short complaints are sorted, by terms and by meaning."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.corpora import MODEL, Collection
from benchmarks.timing import table
from topictrail.documents.embeddings import load_embeddings

LABEL, TEXT = pl.col("label"), pl.col("text").str.to_lowercase()
PLANTED = {
    "bbc": {label: label == LABEL for label in ("business", "entertainment", "politics", "sport", "tech")},
    "reuters": {word: TEXT.str.contains(word) for word in ("coffee", "cocoa", "sugar", "copper", "rubber")},
    "reviews": {word: TEXT.str.contains(word) for word in ("capo", "tuner", "strap", "ukulele", "microphone")},
}
SHUFFLES = 4


def run(data):
    read = {name: pl.read_parquet(data / f"documents/{name}.parquet") for name in (*PLANTED, "complaints", "reuters")}
    rows = [_births(name, read[name]) for name in PLANTED]
    yield "births", table("Data|Planted subjects found|Births from more of the same|Least share with a theme", rows)
    headlines = pl.col("text").str.split("\n").list.first()
    common = LABEL.is_in(LABEL.filter(LABEL != "").value_counts(sort=True).head(10).struct["label"].implode())
    short = {
        "Complaints": read["complaints"],
        "BBC's first 140 characters": read["bbc"].with_columns(pl.col("text").str.head(140)),
        "Reuters' headlines": read["reuters"]
        .filter(common)
        .group_by("label", maintain_order=True)
        .head(350)
        .with_columns(headlines),
    }
    yield (
        "short-texts",
        table(
            "Data|Method|Themes|With a theme|NMI|Seconds",
            [row for each in short.items() for row in _short_texts(*each)],
        ),
    )


def _births(name, rows):
    found, births, shares = [], [], []
    for is_planted in PLANTED[name].values():
        for seed in range(SHUFFLES):
            shuffled = rows.sample(fraction=1, shuffle=True, seed=seed)
            usual, planted = shuffled.filter(~is_planted).head(6000), shuffled.filter(is_planted)
            quarters = list(usual.iter_slices(-(-len(usual) // 4)))
            planted = planted.head(len(quarters[3]) // 19)
            with tempfile.TemporaryDirectory() as folder:
                collection = Collection(Path(folder))
                first = collection.add(pl.concat(quarters[:2]))
                second = collection.add(quarters[2])
                births.append(bool(set(second.record.ids) - set(first.record.ids)))
                shares.append(collection.themes().tail(len(quarters[2])).is_not_null().mean())
                third = collection.add(pl.concat([quarters[3], planted]))
                born = [subject.theme for subject in third.record.new_subjects]
                found.append(collection.themes().tail(len(planted)).is_in(born).sum() >= len(planted) / 3)
    return name, f"{sum(found)} of {len(found)}", f"{sum(births)} of {len(births)}", f"{min(shares):.0%}"


def _short_texts(name, rows):
    from bertopic import BERTopic

    def result(method, themes, seconds):
        labels = pl.Series(themes).fill_null(-1)
        nmi, kept = normalized_mutual_info_score(rows["label"], labels), labels.filter(labels >= 0)
        return name, method, kept.n_unique(), f"{len(kept) / len(labels):.0%}", f"{nmi:.3f}", f"{seconds:.2f}"

    count = rows["label"].n_unique()
    for method, model in (("topictrail, by terms", None), ("topictrail, by embeddings", MODEL)):
        with tempfile.TemporaryDirectory() as folder:
            collection = Collection(Path(folder), embedding_model=model, themes=count)
            collection.add(rows)
            yield result(method, collection.themes(), collection.seconds)
            embeddings = model and load_embeddings(collection.stored.embeddings).astype(np.float32)
    started = time.perf_counter()
    yield result(
        "k-means, 10 starts",
        KMeans(count, n_init=10, random_state=0).fit_predict(embeddings),
        time.perf_counter() - started,
    )
    texts = rows["text"].to_list()
    BERTopic().fit(texts, embeddings)  # So that its kernels are compiled.
    peers = {
        "BERTopic, by default": BERTopic(),
        "BERTopic, with k-means": BERTopic(hdbscan_model=KMeans(count, n_init=10, random_state=0)),
    }
    for method, peer in peers.items():
        started = time.perf_counter()
        yield result(method, peer.fit_transform(texts, embeddings)[0], time.perf_counter() - started)
