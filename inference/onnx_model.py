"""A small text model on ONNX Runtime, which starts in a fraction of the time that torch takes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LONGEST_TOKENS = 256
_FILES = ("onnx/model.onnx", "model.onnx")


def model_file(name: str, file: str) -> Path | None:
    """Of a folder or a hub model. What is in the cache is used without asking the hub."""
    if Path(name).is_dir() or Path(name).is_absolute():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    if (cached := try_to_load_from_cache(name, file)) is not None:
        return Path(cached) if isinstance(cached, str) else None  # The cache also knows what is absent.
    try:
        return Path(hf_hub_download(name, file))
    except EntryNotFoundError:
        return None


class OnnxModel:
    """Safe to call from several threads."""

    def __init__(self, graph: Path, tokenizer: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is on by default, and is read at import.
        import onnxruntime
        from tokenizers import Tokenizer

        options: Any = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin, on cores that the gateway and the model need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session: Any = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = {each.name for each in self._session.get_inputs()}
        self._tokenizer: Any = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.enable_truncation(LONGEST_TOKENS)
        self._tokenizer.enable_padding(pad_id=(self._tokenizer.padding or {}).get("pad_id", 0))

    @classmethod
    def find(cls, name: str) -> "OnnxModel | None":
        """None if the model is not published in this format."""
        graph = next(filter(None, (model_file(name, file) for file in _FILES)), None)
        tokenizer = graph and model_file(name, "tokenizer.json")
        return cls(graph, tokenizer) if graph and tokenizer else None

    def run(self, texts: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The graph's first output, and the mask of real tokens."""
        encoded = self._tokenizer.encode_batch(list(texts))
        columns = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        arrays = {
            name: np.array([getattr(row, column) for row in encoded], dtype=np.int64)
            for name, column in columns.items()
        }
        inputs = {name: array for name, array in arrays.items() if name in self._inputs}
        return self._session.run(None, inputs)[0], arrays["attention_mask"]
