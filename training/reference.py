"""BLUE's log-probabilities, computed once and kept by content hash across epochs, resumes and cycles."""

import json
from collections.abc import Callable, Sequence

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import Tensor

from ..core.cache import cache_path
from ..core.files import write_text
from .examples import Example

Scores = dict[str, list[float]]


def reference_scores(
    examples: Sequence[Example], model_key: str, score: Callable[[Sequence[Example]], Tensor], accelerator: Accelerator
) -> Scores:
    """Chosen's and rejected's log-probability under each example's key. The cache holds no text."""
    path = cache_path("reference", f"{model_key}.json")
    cached: Scores = json.loads(path.read_bytes()) if accelerator.is_main_process and path.exists() else {}
    # Machines have caches of their own, and all must agree on what is left to score.
    (known,) = broadcast_object_list([cached])
    if missing := {example.key: example for example in examples if example.key not in known}:
        known.update(zip(missing, score(list(missing.values())).tolist(), strict=True))
        if accelerator.is_main_process:
            write_text(path, json.dumps(known))
    return known
