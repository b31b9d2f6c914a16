"""One pass of the network for batches that started at different times."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .attention import Layer, Layout
from .decoders import PackedDecoder


class JoinableDecoder(PackedDecoder):
    @staticmethod
    def step_together(
        decoders: Sequence["JoinableDecoder"], steps: Sequence[tuple[Tensor, Tensor]]
    ) -> tuple[list[Tensor], Tensor]:
        """As each one's `step`, with the logits joined. The weights, which cost the most, are read once."""
        caches = [decoder._cache for decoder in decoders]
        orders = [cache.retire(finished) for cache, (_, finished) in zip(caches, steps, strict=True)]
        hidden = decoders[0]._model.hidden_states(
            torch.cat([tokens[order] for (tokens, _), order in zip(steps, orders, strict=True)]),
            torch.cat([cache.positions for cache in caches]),
            _SideBySide(caches, [len(order) for order in orders]),
        )
        for decoder in decoders:
            decoder._cache.advance()
            decoder._recorded = None  # A CUDA graph counts its own steps, and has missed this one.
        return orders, decoders[0]._logits(hidden)


class _SideBySide:
    """Runs of tokens in one row, each of which attends by a layout of its own."""

    def __init__(self, layouts: Sequence[Layout], lengths: list[int]) -> None:
        self._layouts, self._lengths = layouts, lengths

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        runs = zip(*(states.split(self._lengths, dim=1) for states in (query, key, value)), strict=True)
        return torch.cat(
            [layout.attend(layer, *run) for layout, run in zip(self._layouts, runs, strict=True)]
        )
