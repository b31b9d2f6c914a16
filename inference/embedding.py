"""Sentence embeddings: on ONNX Runtime where the model is published for it, and else on torch."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from .onnx_model import LONGEST_TOKENS, OnnxModel

Vectors = NDArray[np.float32]
_Encoder = Callable[[Sequence[str]], tuple[Any, Any]]
_BATCH = 32
# Far more than the tokens that are read, and little enough that a huge prompt costs nothing to split.
_LONGEST_CHARACTERS = 16 * LONGEST_TOKENS


class Embedder:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            model = OnnxModel.find(name)
            self._encode = model.run if model else _torch_encoder(name)
        except Exception as error:  # The hub, its HTTP client and the loaders share no base class.
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"checks.embedding_model: cannot load {name} ({cause}). Name a local folder that holds it."
            ) from error

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each of one or more texts, so that a dot product is a cosine."""
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))  # For little padding.
        sums: list[Vectors] = []
        for start in range(0, len(texts), _BATCH):
            states, mask = self._encode(
                [texts[i][:_LONGEST_CHARACTERS] for i in order[start : start + _BATCH]]
            )
            sums.append(np.einsum("rtw,rt->rw", states, mask.astype(np.float32)))  # rows, tokens, width
        pooled = np.concatenate(sums)[np.argsort(order)]
        return pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)


@cache
def load_embedder(name: str) -> Embedder:
    """One copy serves the checks, the router and the agent's memory."""
    return Embedder(name)


def _torch_encoder(name: str) -> _Encoder:
    import torch
    from transformers import AutoModel, AutoTokenizer

    from .loading import hide_transformers_bars

    hide_transformers_bars()
    tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    model: Any = AutoModel.from_pretrained(name, trust_remote_code=False, use_kernels=False).eval()

    @torch.inference_mode()
    def encode(texts: Sequence[str]) -> tuple[Any, Any]:
        batch = tokenizer(
            texts, padding=True, truncation=True, max_length=LONGEST_TOKENS, return_tensors="pt"
        )
        return model(**batch).last_hidden_state.float().numpy(), batch["attention_mask"].numpy()

    return encode
