"""Answering many questions with a local model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor

from ..core.errors import VerdigrisError
from ..core.progress import Advance
from ..core.records import FinishReason, Question, Reply
from ..core.settings.models import DecodingSettings
from .batch import OVERFLOW, Batch, Row, cache_tokens, write_next_tokens
from .model import LocalModel
from .prefix_tree import Tokens, shared_length
from .sampling import Sampling

# Prompts that open alike, as under one system prompt, get batches of their own when there are enough.
_OPENING_TOKENS = 16
_ROWS_FOR_OWN_BATCH = 64


def generate(
    model: LocalModel,
    questions: Sequence[Question],
    settings: DecodingSettings,
    *,
    temperature: float = 0.0,
    seed: int = 0,
    advance: Advance = lambda _: None,
) -> list[Reply]:
    """One reply for each question, in order, from the adapter in use. Temperature 0 is greedy."""
    prompts = [model.chat.prompt(question) for question in questions]
    # A prompt that does not fit is a failed call: it counts, and the others go on.
    replies = [Reply(text="", finish_reason="error")] * len(prompts)
    fitting = [index for index, prompt in enumerate(prompts) if 0 < len(prompt) < model.context_length]
    advance(len(prompts) - len(fitting))
    random = torch.Generator(model.device).manual_seed(seed)

    def draw(rows: Sequence[Row]) -> Tensor:
        return torch.rand((len(rows), 1), generator=random, device=model.device)

    for indices, limit in _batches(model, prompts, fitting, settings):
        unanswered = {Row(prompts[index], limit, Sampling(temperature)): index for index in indices}
        batch = Batch(model, list(unanswered))
        while unanswered:
            for row in write_next_tokens(model, [batch], draw):
                if row.finish_reason:
                    replies[unanswered.pop(row)] = _reply(model, row, row.finish_reason)
                    advance(1)
    return replies


def _batches(
    model: LocalModel, prompts: Sequence[Tokens], indices: Sequence[int], settings: DecodingSettings
) -> Iterator[tuple[list[int], int]]:
    """Rows of like length and like beginning, as many as the cache holds, and their limit of new tokens."""

    openings = Counter(prompts[index][:_OPENING_TOKENS] for index in indices)

    def kind(index: int) -> tuple[int, int, Tokens]:
        length, opening = len(prompts[index]), prompts[index][:_OPENING_TOKENS]
        limit = min(settings.max_new_tokens, model.context_length - length)
        return (
            limit,
            (length // 256).bit_length(),
            opening if openings[opening] >= _ROWS_FOR_OWN_BATCH else (),
        )

    room = cache_tokens(model, settings)
    for (limit, *_), group in groupby(sorted(indices, key=lambda i: (kind(i), prompts[i])), key=kind):
        rows = list(group)
        shared = shared_length(prompts[rows[0]], prompts[rows[-1]]) if model.packable else 0
        columns = max(len(prompts[row]) for row in rows) - shared + limit
        most = max(1, min(settings.batch_size, room // columns))
        size = -(-len(rows) // -(-len(rows) // most))  # Even batches: a small last one would cost as much.
        for start in range(0, len(rows), size):
            yield rows[start : start + size], limit


def _reply(model: LocalModel, row: Row, reason: FinishReason) -> Reply:
    if reason == "error":
        raise VerdigrisError(OVERFLOW)
    tokens = [choice.token for choice in row.choices]
    return Reply(
        text=model.chat.text(tokens[:-1] if reason == "stop" else tokens),
        finish_reason=reason,
        token_logprobs=tuple(choice.logprob for choice in row.choices),
    )
