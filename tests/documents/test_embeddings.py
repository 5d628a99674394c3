"""Themes by meaning, with a real model from the hub."""

import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.corpora import MODEL
from support import documents, invoke, theme_of
from topictrail import InputError, track_themes
from topictrail.documents.encoder import Encoder, encoder
from topictrail.service.themes import ThemeAnswers
from topictrail.workspace.release import Release


@pytest.fixture(scope="module")
def model():
    try:
        encoder(MODEL)
    except InputError as error:
        pytest.skip(str(error))
    return MODEL


def stored_embeddings(release):
    return np.vstack([np.load(path)["vectors"] for path in sorted(release.path.glob("models/embeddings/*.npz"))])


def test_everything_works_by_meaning_and_each_text_is_embedded_once(add, model, tmp_path, monkeypatch):
    embedded, embed, workspace = [], Encoder.embed, tmp_path / "w"
    monkeypatch.setattr(
        Encoder, "embed", lambda self, texts, *rest: embedded.extend(texts) or embed(self, texts, *rest)
    )
    stoves = documents("stoves", 60)
    first = add(documents("tents", 60), stoves, themes=2, embedding_model=model)
    release = add(
        documents("tents", 100, 60), documents("kayaks", 12), stoves.head(3).with_columns(id="copy" + pl.col("id"))
    )
    assert theme_of(release, "kayaks") == 2
    assert release["theme_terms"].filter(theme=2)["term"][0] in " ".join(documents("kayaks", 12)["text"])
    track_themes([], workspace, merge=[theme_of(first, "tents"), 2])
    release = track_themes([], workspace, refit=True, stop_words="tent")
    assert theme_of(release, "kayaks") == theme_of(first, "tents")
    assert len(embedded) == len(set(embedded)) == 232

    # None of these words is in any document.
    texts = ["propane cooker for heating soup", "Quarterly dividend declared by the bank"]
    assert release.label(texts)["theme"].to_list() == [theme_of(first, "stoves"), None]
    assert ThemeAnswers(Release(release.path)).of_text(texts[0]).theme == theme_of(first, "stoves")
    assert release.similar("stoves-0")["document"][0] == "copystoves-0"
    invoke("forget", "--document", "tents-0", "-w", workspace)
    assert stored_embeddings(first).any(axis=1).tolist() == [False] + [True] * 119


def test_a_folder_without_a_model_is_refused(add, tmp_path):
    with pytest.raises(InputError, match=r"has model\.onnx and tokenizer\.json"):
        add(documents("tents", 9), embedding_model=tmp_path)


def test_complaints_match_their_reasons_as_well_as_k_means_does(server, model, data, tmp_path):
    reasons = pl.read_parquet(path := data / "documents/complaints.parquet")["label"]
    by_terms, by_meaning = (track_themes(path, tmp_path / "w", themes=9, embedding_model=each) for each in ("", model))
    clusters = KMeans(9, n_init=10, random_state=0).fit_predict(stored_embeddings(by_meaning).astype(np.float32))
    terms, meaning = (each["document_themes"]["theme"].fill_null(-1) for each in (by_terms, by_meaning))
    assert normalized_mutual_info_score(reasons, terms) >= 0.19
    assert normalized_mutual_info_score(reasons, meaning) >= normalized_mutual_info_score(reasons, clusters)
