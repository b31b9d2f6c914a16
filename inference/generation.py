"""Answering many questions with a local model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Protocol

import torch
from torch import Tensor

from ..core.errors import VerdigrisError
from ..core.progress import Advance
from ..core.records import Question, Reply
from ..core.settings.models import DecodingSettings
from .decoders import PackedDecoder, PaddedDecoder
from .model import LocalModel
from .prefix_tree import Tokens, shared_length

# Prompts that open alike, as under one system prompt, get batches of their own when there are enough.
_OPENING_TOKENS = 16
_ROWS_FOR_OWN_BATCH = 64


class Decoder(Protocol):
    def start(self) -> Tensor:
        """Logits of each row's first token."""
        ...

    def step(self, tokens: Tensor, finished: Tensor) -> tuple[Tensor, Tensor]:
        """The old indices of the rows that go on, and the logits of their next token."""
        ...


@torch.no_grad()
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
    for batch, limit in _batches(model, prompts, fitting, settings):
        decoder = (PackedDecoder if model.packable else PaddedDecoder)(
            model, [prompts[i] for i in batch], limit
        )
        for row, reply in _decode(model, decoder, limit, temperature, random):
            replies[batch[row]] = reply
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

    cache_tokens = settings.cache_megabytes * 2**20 // _cache_bytes_per_token(model)
    for (limit, *_), group in groupby(sorted(indices, key=lambda i: (kind(i), prompts[i])), key=kind):
        rows = list(group)
        shared = shared_length(prompts[rows[0]], prompts[rows[-1]]) if model.packable else 0
        columns = max(len(prompts[row]) for row in rows) - shared + limit
        most = max(1, min(settings.batch_size, cache_tokens // columns))
        size = -(-len(rows) // -(-len(rows) // most))  # Even batches: a small last one would cost as much.
        for start in range(0, len(rows), size):
            yield rows[start : start + size], limit


def _cache_bytes_per_token(model: LocalModel) -> int:
    config = model.network.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    return 2 * config.num_hidden_layers * key_heads * width * model.network.dtype.itemsize


def _decode(
    model: LocalModel, decoder: Decoder, limit: int, temperature: float, random: torch.Generator
) -> Iterator[tuple[int, Reply]]:
    logits = decoder.start()
    rows = list(range(len(logits)))
    written: list[list[int]] = [[] for _ in rows]
    logprobs: list[list[float]] = [[] for _ in rows]
    stops = torch.tensor(model.chat.stops, device=model.device)
    for length in range(1, limit + 1):
        tokens, scores = _choose(logits.float(), temperature, random)
        stopped = torch.isin(tokens, stops)
        for row, token, score, stop in zip(
            rows, tokens.tolist(), scores.tolist(), stopped.tolist(), strict=True
        ):
            logprobs[row].append(score)
            if not stop:
                written[row].append(token)
            if stop or length == limit:
                text, reason = model.chat.text(written[row]), "stop" if stop else "length"
                yield row, Reply(text=text, finish_reason=reason, token_logprobs=tuple(logprobs[row]))
        if length == limit or stopped.all():
            return
        order, logits = decoder.step(tokens, stopped)
        rows = [rows[index] for index in order.tolist()]


def _choose(logits: Tensor, temperature: float, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Each row's token, and its log-probability under the model itself, whatever the temperature."""
    best, tokens = logits.max(dim=-1, keepdim=True)
    if not best.isfinite().all():
        raise VerdigrisError("the model's logits overflowed. Set model.precision to bf16 or fp32.")
    logits -= best
    if temperature > 0:
        # One random number for each row; torch.multinomial draws one for every token of the vocabulary.
        cumulative = (logits / temperature).exp_().cumsum_(dim=-1)
        draws = torch.rand(best.shape, generator=random, device=best.device) * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, draws, right=True).clamp_(max=logits.shape[1] - 1)
    chosen = logits.gather(1, tokens)[:, 0]
    return tokens[:, 0], chosen - logits.exp_().sum(dim=-1).log_()
