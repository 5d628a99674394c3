"""What a competent engineer would write without topictrail. Each runs as a process of its own."""

import re
import statistics
import sys
import time
from pathlib import Path

LINE = (
    r'^(?P<address>\S+) \S+ (?P<user>\S+) \[(?P<time>[^\]]+)\] "(?P<method>\S+) (?P<url>\S+) [^"]*" '
    r'(?P<status>\d+) (?P<size>\S+) "(?P<referrer>[^"]*)" "(?P<agent>[^"]*)"'
)


def parse(folder, target):
    """Polars, merely parsing the lines to Parquet."""
    import polars as pl

    options = {"separator": "\n", "quote_char": None, "has_header": False, "encoding": "utf8-lossy"}
    lines = pl.scan_csv(sorted(Path(folder).iterdir()), schema={"line": pl.String}, **options)
    lines.select(pl.col("line").str.extract_groups(LINE)).unnest("line").sink_parquet(target)


def intents(folder):
    """pandas for sessions, and tomotopy's LDA on buyers' last ten."""
    import pandas as pd
    import tomotopy

    def read(path):
        log = pd.read_csv(
            path, sep=" ", header=None, usecols=[0, 3, 5, 6, 9], names=["address", "time", "request", "status", "agent"]
        )
        agents = log["agent"].astype("category")
        log = log[
            (log["status"] < 400)
            & ~agents.str.contains("bot|crawl|spider", case=False)
            & ~log["request"].str.contains(r"\.(?:jpg|png|css|js) ")
        ]
        visitor = pd.util.hash_pandas_object(log[["address", "agent"]], index=False)
        return pd.DataFrame(
            {
                "visitor": visitor,
                "time": pd.to_datetime(log["time"], format="[%d/%b/%Y:%H:%M:%S"),
                "url": log["request"].str.slice(4, -9),
            }
        )

    events = pd.concat(map(read, sorted(Path(folder).iterdir())), ignore_index=True)
    bought = events["url"].str.startswith("/checkout/complete")
    ordered = events["visitor"].map(events[bought].groupby("visitor")["time"].max())
    events = events[(events["time"] <= ordered) & ~bought].sort_values(["visitor", "time"])
    events["session"] = ((events["visitor"].diff() != 0) | (events["time"].diff() > pd.Timedelta(minutes=30))).cumsum()
    events = events[events.groupby("visitor")["session"].transform("max") - events["session"] < 10]
    codes, urls = pd.factorize(events["url"])
    pieces = [re.findall(r"(?:^/|/|=|\+)([^/?&=+]+)", url) for url in urls]
    model = tomotopy.LDAModel(k=50, seed=1)
    for rows in events.groupby("session").indices.values():
        model.add_doc([piece for code in codes[rows] for piece in pieces[code]], ignore_empty_words=True)
    model.train(200, workers=2)
    print(sum(document.get_topics(1)[0][0] for document in model.docs))


def themes(path):
    """scikit-learn, from raw text to each document's theme."""
    import pandas as pd
    from sklearn.decomposition import FastICA, TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    weighted = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(pd.read_parquet(path)["text"])
    white = TruncatedSVD(20, random_state=0).fit(weighted).components_.T * weighted.shape[1] ** 0.5
    topics = FastICA(fun="cube", whiten=False, random_state=0).fit_transform(white)
    print((weighted @ topics).argmax(axis=1).sum())


def updates(path, themes):
    """gensim's LSI on 5,000 weighted documents. Prints the median seconds that adding 100 more takes."""
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LsiModel
    from scipy.sparse import csc_matrix, load_npz

    weighted, seconds = load_npz(path), []
    terms = {term: term for term in range(weighted.shape[1])}
    model = LsiModel(Sparse2Corpus(csc_matrix(weighted[:5000].T)), int(themes), terms)
    for start in range(5000, 5700, 100):
        batch, started = Sparse2Corpus(csc_matrix(weighted[start : start + 100].T)), time.perf_counter()
        model.add_documents(batch)
        seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
