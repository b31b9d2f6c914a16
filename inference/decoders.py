"""Two ways to get each row's next logits: packed, and padded for models that cannot be packed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .attention import Layer, Layout
from .cuda_graphs import recording
from .decode_cache import DecodeCache, FixedSteps, RowPrefill, SharedPrefill
from .model import LocalModel
from .prefix_tree import PrefixTree, Tokens, group_by_prefix, shared_length

# A recording costs a few steps' time. Until the next, finished rows and empty columns are still worked on.
_RECORDED_STEPS = 64


@dataclass(frozen=True, eq=False)
class Opening:
    """Tokens that every prompt of a batch begins with and goes on from. Later batches reuse their states."""

    tokens: Tokens
    states: dict[int, Tensor] = field(default_factory=dict[int, Tensor])
    """As `DecodeCache.shared`. The first decoder that is given them empty fills them."""


def _common_opening(prompts: Sequence[Tokens]) -> Opening:
    # Every row keeps its last token, whose hidden state predicts the answer's first.
    shared = min(shared_length(*prompts), min(map(len, prompts)) - 1) if len(prompts) > 1 else 0
    return Opening(prompts[0][:shared])


class _RecordedStep:
    """One step as a CUDA graph, since a GPU runs a step several times as fast as Python launches it."""

    def __init__(self, model: LocalModel, layout: FixedSteps) -> None:
        self.layout = layout
        self._tokens = torch.zeros_like(layout.positions)
        with recording(model.device) as self._graph:
            self._hidden = model.hidden_states(self._tokens, layout.positions, layout)

    def run(self, tokens: Tensor) -> Tensor:
        self.layout.catch_up()
        self._tokens[: len(tokens)] = tokens
        self._graph.replay()
        return self._hidden[: len(tokens)]


class _SideBySide:
    """Runs of tokens in one row, each of which attends by a layout of its own."""

    def __init__(self, layouts: Sequence[Layout], lengths: list[int]) -> None:
        self._layouts, self._lengths = layouts, lengths

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        runs = zip(*(states.split(self._lengths, dim=1) for states in (query, key, value)), strict=True)
        return torch.cat(
            [layout.attend(layer, *run) for layout, run in zip(self._layouts, runs, strict=True)]
        )


class PackedDecoder:
    """Runs shared prompt tokens once, and drops each row as soon as it ends."""

    def __init__(
        self, model: LocalModel, prompts: Sequence[Tokens], new_tokens: int, opening: Opening | None = None
    ) -> None:
        self._model, self._opening = model, opening or _common_opening(prompts)
        shared = len(self._opening.tokens)
        self._rests = [prompt[shared:] for prompt in prompts]
        self._cache = DecodeCache(shared, [len(rest) for rest in self._rests], new_tokens, model.device)
        self._recorded: _RecordedStep | None = None

    def start(self) -> Tensor:
        model, cache, opening = self._model, self._cache, self._opening
        if opening.tokens and not opening.states:
            tree = PrefixTree.of([opening.tokens])
            model.hidden_states(tree.tokens, tree.positions, SharedPrefill(cache, tree, model.device))
            opening.states.update(cache.shared)  # Only once whole: a pass that failed must leave nothing.
        cache.shared = opening.states
        last: dict[int, Tensor] = {}
        # On a CPU, activations of this size stay in its cache.
        budget = 768 if model.device.type == "cpu" else 8192
        for rows in group_by_prefix([[rest] for rest in self._rests], budget):
            tree = PrefixTree.of([self._rests[row] for row in rows])
            layout = RowPrefill(cache, tree, rows, model.device)
            hidden = model.hidden_states(tree.tokens, tree.positions + cache.shared_length, layout)
            last.update(zip(rows, hidden[[int(path[-1]) for path in tree.paths]], strict=True))
        return self._logits(torch.stack([last[row] for row in range(len(last))]))

    def step(self, tokens: Tensor, finished: Tensor) -> tuple[Tensor, Tensor]:
        order = self._cache.retire(finished)
        if self._model.device.type == "cpu":
            hidden = self._model.hidden_states(tokens[order], self._cache.positions, self._cache)
        else:
            if self._recorded is None or self._recorded.layout.used_up:
                self._recorded = None  # Its memory is free for the next.
                self._recorded = _RecordedStep(self._model, self._cache.fixed_steps(_RECORDED_STEPS))
            hidden = self._recorded.run(tokens[order])
        self._cache.advance()
        return order, self._logits(hidden)

    @staticmethod
    def step_together(
        decoders: Sequence["PackedDecoder"], steps: Sequence[tuple[Tensor, Tensor]]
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

    def _logits(self, hidden: Tensor) -> Tensor:
        logits, cap = self._model.network.lm_head(hidden), self._model.logit_cap
        return logits if cap is None else logits.div_(cap).tanh_().mul_(cap)


class PaddedDecoder:
    """Leaves attention and its cache to transformers. Finished rows run on, unread."""

    def __init__(self, model: LocalModel, prompts: Sequence[Tokens]) -> None:
        width = max(map(len, prompts))
        padded = [(-1,) * (width - len(prompt)) + prompt for prompt in prompts]
        tokens = torch.tensor(padded, device=model.device)
        self._network = model.network
        self._tokens, self._mask = tokens.clamp(min=0), (tokens >= 0).long()
        self._live = torch.arange(len(prompts), device=model.device)
        self._cache: Any = None

    def start(self) -> Tensor:
        positions = (self._mask.cumsum(dim=1) - 1).clamp(min=0)[:, -self._tokens.shape[1] :]
        output = self._network(
            input_ids=self._tokens,
            attention_mask=self._mask,
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.cache
        return output.logits[self._live, -1]

    def step(self, tokens: Tensor, finished: Tensor) -> tuple[Tensor, Tensor]:
        self._tokens = torch.zeros_like(self._mask[:, :1]).index_copy(0, self._live, tokens[:, None])
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        order = (~finished).nonzero()[:, 0]
        self._live = self._live[order]
        return order, self.start()
