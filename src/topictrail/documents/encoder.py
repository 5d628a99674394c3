"""Sentence embeddings from an ONNX model, which is in a folder or on Hugging Face's hub."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from topictrail.errors import InputError

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_MOST_TOKENS = 256
"""Of a text. Sentence models are trained on short ones, and their time grows faster than the length."""
_TOKENS_AT_ONCE = 1024


class Encoder:
    def __init__(self, model: str) -> None:
        # Both libraries report on their use unless told not to before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise InputError("`embedding_model` needs ONNX. Install topictrail with its `embeddings` extra.") from None
        folder = _folder(model)
        weights = next((folder / name for name in _MODEL_FILES if folder and (folder / name).is_file()), None)
        if not (folder and weights and (folder / _TOKENIZER).is_file()):
            raise InputError(
                f"{model}: no folder or hub model of this name has model.onnx and tokenizer.json, or the hub cannot be "
                'reached. Try Xenova/all-MiniLM-L6-v2, or go back to terms with an `embedding_model` of "".'
            )
        try:
            self._session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        except Exception as error:  # Neither library's errors have a narrower base.
            raise InputError(f"{model}: the model cannot be loaded ({error}). Download it again.") from None
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).is_file() else {}
        self._takes_first_token = pooling.get("pooling_mode_cls_token", False)
        self.dimensions = self._pooled(np.zeros((1, 1), np.int64)).shape[1]

    def embed(self, texts: list[str], on_progress: Callable[[float], None] = lambda done: None) -> np.ndarray:
        """Return (texts, dimensions) embeddings at unit length, in half precision. An empty text's is zero."""
        tokens = [each.ids for each in self._tokenizer.encode_batch([text[: 16 * _MOST_TOKENS] for text in texts])]
        lengths = np.array([len(own) * bool(text.strip()) for own, text in zip(tokens, texts, strict=True)], int)
        vectors, done = np.zeros((len(texts), self.dimensions), np.float32), 0
        # Texts of one length need no padding, so no work is wasted and none depends on the others.
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            for batch in np.array_split(rows, -(-len(rows) * length // _TOKENS_AT_ONCE)):
                vectors[batch] = self._pooled(np.array([tokens[row] for row in batch], np.int64))
                on_progress((done := done + len(batch) * length) / lengths.sum())
        return (vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)).astype(np.float16)

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        offered = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {each.name: offered[each.name] for each in self._session.get_inputs()})[0]
        return output if output.ndim == 2 else output[:, 0] if self._takes_first_token else output.mean(axis=1)


@lru_cache(maxsize=1)
def encoder(model: str) -> Encoder:
    return Encoder(model)


def _folder(model: str) -> Path | None:
    """Return a model's folder. The hub is asked only until the model has been downloaded, so it never changes."""
    if Path(model).is_absolute():
        return Path(model)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    with suppress(OSError, ValueError):
        if not isinstance(try_to_load_from_cache(model, _TOKENIZER), str) or not any(
            isinstance(try_to_load_from_cache(model, name), str) for name in _MODEL_FILES
        ):
            print(f"Downloading {model} from Hugging Face's hub.", file=sys.stderr)
            # The tokenizer comes last, so that a download that broke off is finished by the next run.
            for name in (*_MODEL_FILES, _POOLING, _TOKENIZER):
                with suppress(EntryNotFoundError):
                    hf_hub_download(model, name)
        return Path(hf_hub_download(model, _TOKENIZER, local_files_only=True)).parent
    return None
