"""Sentence embeddings, from a model that is loaded when the first one is asked for."""

from array import array
from functools import cached_property
from typing import Any

from ...core.progress import notice

_LONGEST_TOKENS = 256


class Embedder:
    def __init__(self, name: str) -> None:
        self._name = name

    @cached_property
    def _parts(self) -> tuple[Any, Any] | None:
        try:
            from transformers import AutoModel, AutoTokenizer
            from transformers.utils import logging

            logging.disable_progress_bar()
            tokenizer = AutoTokenizer.from_pretrained(self._name, trust_remote_code=False)
            return tokenizer, AutoModel.from_pretrained(self._name, trust_remote_code=False).eval()
        except Exception as error:  # The hub, its HTTP client and the loaders share no base class.
            cause = str(error).partition("\n")[0]
            notice(
                f"Cannot load {self._name} ({cause}). Reworded questions are not matched to earlier ones. "
                "Set checks.embedding_model to a local folder, or checks.cross_session to false."
            )
            return None

    def embed(self, texts: list[str]) -> list[bytes] | None:
        """Unit vectors of float32, or None if the model cannot be loaded."""
        if self._parts is None:
            return None
        import torch

        tokenizer, model = self._parts
        batch = tokenizer(
            texts, padding=True, truncation=True, max_length=_LONGEST_TOKENS, return_tensors="pt"
        )
        with torch.inference_mode():
            states = model(**batch).last_hidden_state.float()  # texts x tokens x width
        # Scaling to unit length makes the sum over real tokens their mean.
        pooled = (states * batch["attention_mask"].unsqueeze(-1)).sum(dim=1)
        return [vector.numpy().tobytes() for vector in torch.nn.functional.normalize(pooled, dim=1)]


def cosine(first: bytes, second: bytes) -> float:
    return sum(x * y for x, y in zip(array("f", first), array("f", second), strict=True))
