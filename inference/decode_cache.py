"""The keys and values of a batch that is being generated. The prefix that all rows share is held once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .attention import Layer, TreeLayout, additive_mask
from .prefix_tree import PrefixTree


class DecodeCache:
    """Prompts end in the same column, so each step writes one column. It is the layout of a step."""

    def __init__(self, shared: int, lengths: Sequence[int], new_tokens: int, device: torch.device) -> None:
        """`lengths` count each prompt's tokens after the `shared` ones."""
        self.shared_length = shared
        self.shared: dict[int, Tensor] = {}  # by layer: [keys and values, key heads, shared, width]
        self._own: dict[int, Tensor] = {}  # by layer: [keys and values, rows, key heads, columns, width]
        self._column = max(lengths)
        self._columns = self._column + new_tokens
        self._first_columns = self._column - torch.tensor(lengths, device=device)
        self._masks: dict[int | None, Tensor] = {}

    @property
    def positions(self) -> Tensor:
        """Of each row's next token."""
        return self.shared_length + self._column - self._first_columns

    def store_prompts(self, layer: int, rows: Tensor, offsets: Tensor, states: Tensor) -> None:
        """`states` is [2, key heads, tokens, width]; token i is number `offsets[i]` of row `rows[i]`."""
        if layer not in self._own:
            shape = (2, len(self._first_columns), states.shape[1], self._columns, states.shape[3])
            self._own[layer] = states.new_empty(shape)
            self._own[layer][:, :, :, : self._column] = 0  # A masked NaN would still spread.
        self._own[layer][:, rows, :, self._first_columns[rows] + offsets] = states.permute(2, 0, 1, 3)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        key_heads, rows, width = key.shape
        own = self._own[layer.index][:, :rows, :, : self._column + 1]
        own[0, :, :, -1], own[1, :, :, -1] = key.transpose(0, 1), value.transpose(0, 1)
        # Scores are taken in fp32: large ones differ by less than half precision can tell apart.
        grouped = (query.transpose(0, 1).float() * layer.scale).reshape(rows, key_heads, -1, width)
        scores = grouped @ own[0].float().mT  # [rows, key heads, group, columns]
        shared = self.shared.get(layer.index)
        if shared is not None:
            scores = torch.cat([torch.einsum("rhgw,hsw->rhgs", grouped, shared[0].float()), scores], dim=-1)
        scores = layer.cap(scores).add_(self._mask(layer.window, scores.dtype))
        weights = scores.softmax(-1).to(query.dtype)
        output = weights[..., self.shared_length :] @ own[1]
        if shared is not None:
            output += torch.einsum("rhgs,hsw->rhgw", weights[..., : self.shared_length], shared[1])
        return output.flatten(1, 2)

    def advance(self) -> None:
        self._column += 1
        self._masks.clear()

    def retire(self, finished: Tensor) -> Tensor:
        """Drop rows by moving the last ones into their places. Returns the old index of each row left."""
        left = int((~finished).sum())
        holes, movers = finished[:left].nonzero()[:, 0], left + (~finished[left:]).nonzero()[:, 0]
        if len(holes):
            for own in self._own.values():
                own[:, holes, :, : self._column] = own[:, movers, :, : self._column]
        order = torch.arange(left, device=finished.device).index_copy(0, holes, movers)
        self._first_columns = self._first_columns[order]
        return order

    def _mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        if window not in self._masks:
            device, rows = self._first_columns.device, len(self._first_columns)
            offsets = torch.arange(self._column + 1, device=device) - self._first_columns[:, None]
            shared = torch.arange(self.shared_length, device=device).expand(rows, -1)
            visible = torch.cat([shared, offsets], dim=1) >= 0
            if window is not None:
                key_positions = torch.cat([shared, offsets + self.shared_length], dim=1)
                visible &= self.positions[:, None] - key_positions < window
            self._masks[window] = additive_mask(visible, dtype)[:, None, None]
        return self._masks[window]


class SharedPrefill:
    """The layout that runs the shared prefix, and keeps its keys and values."""

    def __init__(self, cache: DecodeCache, tree: PrefixTree, device: torch.device) -> None:
        self._cache, self._tree = cache, TreeLayout(tree, device)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self._cache.shared[layer.index] = torch.stack([key, value])
        return self._tree.attend(layer, query, key, value)


class RowPrefill:
    """The layout that runs the rest of some rows' prompts as one tree, and keeps their keys and values."""

    def __init__(
        self, cache: DecodeCache, tree: PrefixTree, rows: Sequence[int], device: torch.device
    ) -> None:
        self._cache, self._tree = cache, TreeLayout(tree, device, past=cache.shared_length)
        nodes = np.concatenate(tree.paths)
        places = [nodes, np.repeat(rows, [len(path) for path in tree.paths]), tree.positions[nodes]]
        self._nodes, self._rows, self._offsets = torch.from_numpy(np.stack(places)).to(device)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        states = torch.stack([key, value])
        self._cache.store_prompts(layer.index, self._rows, self._offsets, states.index_select(2, self._nodes))
        if layer.index in self._cache.shared:
            states = torch.cat([self._cache.shared[layer.index], states], dim=2)
        return self._tree.attend(layer, query, states[0], states[1])
