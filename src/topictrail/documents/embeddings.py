"""The sentence embedding of every stored document. No text is embedded twice."""

from pathlib import Path

import numpy as np
import polars as pl

from topictrail.documents.corpus import CorpusRecord
from topictrail.documents.counts import CountsRecord, cleaned_stretches, read_boilerplate
from topictrail.documents.encoder import encoder
from topictrail.events.identity import stable_hash
from topictrail.readers.distinct import factorise
from topictrail.workspace.atomic import link
from topictrail.workspace.cache import TaskResult, hash_of, report_progress
from topictrail.workspace.records import Record


class EmbeddingsRecord(Record):
    model: str
    cleaning: str
    """A hash of what was taken out of the texts."""
    part_digests: list[str]

    def covers(self, counted: TaskResult[CountsRecord]) -> bool:
        return (self.part_digests, self.cleaning) == (counted.record.part_digests, _cleaning(counted))


def embed_documents(
    out: Path,
    corpus: TaskResult[CorpusRecord],
    counted: TaskResult[CountsRecord],
    model: str,
    previous: TaskResult[EmbeddingsRecord] | None,
) -> EmbeddingsRecord:
    """Embed each cleaned text that the `previous` result, which is of the same model, lacks."""
    boilerplate, done = read_boilerplate(counted.path), 0
    cleaning = _cleaning(counted)
    stored = embedding_files(previous.path) if previous else []
    if previous and previous.record.cleaning == cleaning:
        done = len(previous.record.part_digests)
        for path in stored:
            link(path, out / path.name)
    known = _digests(stored)
    for name, texts, _ in cleaned_stretches(corpus.path, done, boilerplate):
        digests = stable_hash(texts).alias("digest")
        vectors = np.zeros((len(texts), encoder(model).dimensions), np.float16)
        found = digests.to_frame().with_row_index().join(known, on="digest").unique("index")
        for (path,), rows in found.partition_by("path", as_dict=True).items():
            vectors[rows["index"].to_numpy()] = np.load(path)["vectors"][rows["place"].to_numpy()]
        is_missing = ~np.isin(np.arange(len(texts)), found["index"].to_numpy())
        distinct, codes = factorise(texts.filter(is_missing))
        vectors[is_missing] = encoder(model).embed(distinct.to_list(), report_progress.get())[codes.to_numpy()]
        np.savez(written := out / f"embeddings-{name}.npz", digests=digests.to_numpy(), vectors=vectors)
        known = pl.concat([known, _digests([written])])
    return EmbeddingsRecord(model=model, cleaning=cleaning, part_digests=corpus.record.part_digests)


def _digests(files: list[Path]) -> pl.DataFrame:
    """Return the `digest` of each distinct text in some files, with the `path` and `place` of its embedding."""
    parts = (
        pl.DataFrame({"digest": np.load(path)["digests"], "path": str(path)}).with_row_index("place") for path in files
    )
    return pl.concat(
        [pl.DataFrame(schema={"place": pl.UInt32, "digest": pl.UInt64, "path": pl.String}), *parts]
    ).unique("digest")


def _cleaning(counted: TaskResult[CountsRecord]) -> str:
    return hash_of([read_boilerplate(counted.path), counted.record.rules])


def embedding_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("embeddings-*.npz"))


def load_embeddings(embedded: TaskResult[EmbeddingsRecord]) -> np.ndarray:
    """Return one row for each stored document, replaced ones included."""
    return np.vstack([np.load(path)["vectors"] for path in embedding_files(embedded.path)])
