"""Answers being written, a token at a time. Batch generation and serving both run on this."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import torch
from torch import Tensor

from ..core.records import FinishReason
from ..core.settings.models import DecodingSettings
from .decoders import Opening, PackedDecoder, PaddedDecoder
from .model import LocalModel
from .prefix_tree import Tokens
from .sampling import Choice, Sampling, choose

OVERFLOW = "the model's logits overflowed. Set model.precision to bf16 or fp32."


@dataclass(eq=False)
class Row:
    prompt: Tokens
    limit: int
    sampling: Sampling
    choices: list[Choice] = field(default_factory=list[Choice])
    """With the stop token, once there is one."""
    finish_reason: FinishReason | None = None
    """`error` means that its logits overflowed."""
    dropped: bool = False
    """Whoever no longer wants the answer sets this, from any thread."""

    @property
    def open(self) -> bool:
        return self.finish_reason is None and not self.dropped

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.choices)

    @property
    def tokens_left(self) -> int:
        return self.limit - len(self.choices)

    def take(self, choice: Choice, stops: Sequence[int]) -> None:
        if math.isnan(choice.logprob):
            self.finish_reason = "error"
            return
        self.choices.append(choice)
        if choice.token in stops:
            self.finish_reason = "stop"
        elif not self.tokens_left:
            self.finish_reason = "length"


RowT = TypeVar("RowT", bound=Row)


class Batch(Generic[RowT]):
    """Rows that share one attention cache. A row that was begun elsewhere goes on from where it was."""

    def __init__(self, model: LocalModel, rows: Sequence[RowT], opening: Opening | None = None) -> None:
        self.rows, self.opening = list(rows), opening
        self.started = False
        self._model = model

    @cached_property
    def decoder(self) -> PackedDecoder | PaddedDecoder:
        self._model.prepacking.make()
        prompts = [(*row.prompt, *(choice.token for choice in row.choices)) for row in self.rows]
        if not self._model.packable:
            return PaddedDecoder(self._model, prompts)
        return PackedDecoder(self._model, prompts, max(row.tokens_left for row in self.rows), self.opening)

    def last_tokens(self) -> tuple[Tensor, Tensor]:
        """What a decoder's step takes: each row's last token, and whether the row has ended."""
        tokens = [row.choices[-1].token if row.choices else 0 for row in self.rows]
        ended = [not row.open for row in self.rows]
        # A decoder needs a row, and another thread may just have dropped the last one.
        ended[0] &= not all(ended)
        return torch.tensor(tokens, device=self._model.device), torch.tensor(ended, device=self._model.device)

    def keep(self, order: Tensor) -> None:
        self.rows = [self.rows[index] for index in order.tolist()]


@torch.no_grad()
def write_next_tokens(
    model: LocalModel, batches: Sequence[Batch[RowT]], draw: Callable[[Sequence[RowT]], Tensor]
) -> list[RowT]:
    """Gives each open row one token from the adapter in use, and returns those rows.

    The batches are all new, or all started. `draw` gives [rows, 1] random numbers in [0, 1).
    """
    logits = _step(batches) if batches[0].started else [batch.decoder.start() for batch in batches]
    rows = [row for batch in batches for row in batch.rows]
    joined = logits[0] if len(logits) == 1 else torch.cat(logits)
    choices = choose(joined.float(), [row.sampling for row in rows], draw(rows))
    written = [(row, choice) for row, choice in zip(rows, choices, strict=True) if row.open]
    for row, choice in written:
        row.take(choice, model.chat.stops)
    for batch in batches:
        batch.started = True
    return [row for row, _ in written]


def _step(batches: Sequence[Batch[RowT]]) -> list[Tensor]:
    steps = [batch.last_tokens() for batch in batches]
    joinable = [batch.decoder for batch in batches if isinstance(batch.decoder, PackedDecoder)]
    if len(joinable) > 1:
        orders, joined = PackedDecoder.step_together(joinable, steps)
        logits = [joined]
    else:
        stepped = [batch.decoder.step(*step) for batch, step in zip(batches, steps, strict=True)]
        orders, logits = [order for order, _ in stepped], [part for _, part in stepped]
    for batch, order in zip(batches, orders, strict=True):
        batch.keep(order)
    return logits


def cache_tokens(model: LocalModel, settings: DecodingSettings) -> int:
    """How many tokens' keys and values fit in the memory that the settings give."""
    config = model.network.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    token_bytes = 2 * config.num_hidden_layers * key_heads * width * model.network.dtype.itemsize
    return settings.cache_megabytes * 2**20 // token_bytes
