"""Independent Topic Analysis against scikit-learn and gensim."""

import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.sparse import save_npz
from sklearn.decomposition import FastICA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.corpora import bag_of_words
from benchmarks.timing import ratio, table, timed
from topictrail import IndependentTopicAnalysis


def scikit_learn_themes(counts, themes):
    weighted = TfidfTransformer().fit_transform(counts)
    white = TruncatedSVD(themes, random_state=0).fit(weighted).components_.T * counts.shape[1] ** 0.5
    return FastICA(fun="cube", whiten=False, random_state=0).fit_transform(white)


def median_seconds(work, batches):
    time.sleep(0.5)  # For the other side's BLAS threads to stop spinning.
    return float(np.median([timed(lambda batch=batch: work(batch))[0] for batch in batches]))


def gensim_update(weighted, themes):
    """gensim has no build for Python 3.14, so it runs in the interpreter that GENSIM_PYTHON names."""
    with tempfile.TemporaryDirectory() as folder:
        save_npz(path := Path(folder, "weighted.npz"), weighted)
        command = [os.environ["GENSIM_PYTHON"], "-m", "benchmarks.plain_scripts", "updates", path, str(themes)]
        return float(subprocess.check_output(command))


def run(data):
    warnings.simplefilter("ignore")
    counts = bag_of_words(data, "latimes").counts
    counts = counts[np.random.default_rng(0).permutation(counts.shape[0])]
    weighted, batches = (
        TfidfTransformer().fit_transform(counts),
        [slice(start, start + 100) for start in range(5000, 5700, 100)],
    )
    IndependentTopicAnalysis(2).fit(counts[:500]).partial_fit(counts[:10])
    rows = []
    for themes in (6, 20, 50):
        peer_fit = median_seconds(lambda k: scikit_learn_themes(counts, k), [themes] * 3)
        fit = median_seconds(lambda k: IndependentTopicAnalysis(k, random_state=0).fit(counts), [themes] * 3)
        peer_update = gensim_update(weighted, themes)
        update = median_seconds(
            IndependentTopicAnalysis(themes, random_state=0).fit(counts[:5000]).partial_fit,
            [counts[rows] for rows in batches],
        )
        rows.append(
            (
                themes,
                1e3 * peer_fit,
                1e3 * fit,
                ratio(peer_fit / fit),
                1e3 * peer_update,
                1e3 * update,
                ratio(peer_update / update),
            )
        )
    yield (
        "themes-speed",
        table("Themes|scikit-learn fit (ms)|Ours (ms)|Faster by|gensim update (ms)|Ours (ms)|Faster by", rows),
    )

    rows = []
    for history in (500, 5000):
        model = IndependentTopicAnalysis(20, random_state=0).fit(counts[:history])
        seconds = median_seconds(model.partial_fit, [counts[rows] for rows in batches])
        rows.append((history, 1e3 * seconds, sum(getattr(value, "nbytes", 0) for value in vars(model).values()) / 1e6))
    yield "themes-history", table("Documents so far|Update of 100 (ms)|Model (MB)", rows)
