import numpy as np
import pytest

from verdigris.core.errors import InputError
from verdigris.inference.embedding import Embedder


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_a_vector_depends_on_its_own_text_alone(runtime, tiny_embedder, tiny_model):
    embedder = Embedder(tiny_embedder if runtime == "onnx" else str(tiny_model()))
    texts = [f"the answer {'is yes ' * (number * 7 % 11)}{number}" for number in range(70)]
    together = embedder.embed(texts)
    assert together.dtype == np.float32 and np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-5)
    assert together == pytest.approx(np.concatenate([embedder.embed([text]) for text in texts]), abs=1e-5)


def test_like_texts_are_nearer_than_unlike_ones(tiny_embedder):
    asked, reworded, other = Embedder(tiny_embedder).embed(
        ["What is the capital of Peru?", "Name the capital of Peru.", "Sort this list quickly."]
    )
    assert asked @ reworded > asked @ other + 0.3


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot load"):
        Embedder(str(tmp_path))
