"""The keys and values of a batch that is being generated. The prefix that all rows share is held once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .attention import Layer, TreeLayout, additive_mask
from .branches import has_flash
from .prefix_tree import PrefixTree


class DecodeCache:
    """Prompts end in the same column, so each step writes one column. It is the layout of a step."""

    def __init__(self, shared: int, lengths: Sequence[int], new_tokens: int, device: torch.device) -> None:
        """`lengths` count each prompt's tokens after the `shared` ones."""
        self.shared_length = shared
        self.shared: dict[int, Tensor] = {}  # by layer: [keys and values, key heads, shared, width]
        self._own: dict[int, Tensor] = {}  # by layer: [keys and values, rows, key heads, columns, width]
        self.column = max(lengths)
        self._columns = self.column + new_tokens
        self.first_columns = self.column - torch.tensor(lengths, device=device)
        self._masks: dict[int | None, Tensor] = {}

    @property
    def positions(self) -> Tensor:
        """Of each row's next token."""
        return self.shared_length + self.column - self.first_columns

    def store_prompts(self, layer: int, rows: Tensor, offsets: Tensor, states: Tensor) -> None:
        """`states` is [2, key heads, tokens, width]; token i is number `offsets[i]` of row `rows[i]`."""
        if layer not in self._own:
            shape = (2, len(self.first_columns), states.shape[1], self._columns, states.shape[3])
            self._own[layer] = states.new_empty(shape)
            self._own[layer][:, :, :, : self.column] = 0  # A masked NaN would still spread.
        self._own[layer][:, rows, :, self.first_columns[rows] + offsets] = states.permute(2, 0, 1, 3)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        own = self._own[layer.index][:, : key.shape[1], :, : self.column + 1]
        own[0, :, :, -1], own[1, :, :, -1] = key.transpose(0, 1), value.transpose(0, 1)
        if layer.window not in self._masks:
            self._masks[layer.window] = _mask(
                self.shared_length, self.first_columns, self.column, self.column + 1, layer.window
            )
        return _attend(layer, query, own, self.shared.get(layer.index), self._masks[layer.window])

    def fixed_steps(self, steps: int) -> "FixedSteps":
        """The layout of the next `steps`, for the rows that are left now."""
        end = min(self.column + steps, self._columns)
        own = {layer: states[:, : len(self.first_columns), :, :end] for layer, states in self._own.items()}
        for states in own.values():
            states[:, :, :, self.column :] = 0
        return FixedSteps(self, own, end)

    def advance(self) -> None:
        self.column += 1
        self._masks.clear()

    def retire(self, finished: Tensor) -> Tensor:
        """Drop rows by moving the last ones into their places. Returns the old index of each row left."""
        left = int((~finished).sum())
        holes, movers = finished[:left].nonzero()[:, 0], left + (~finished[left:]).nonzero()[:, 0]
        if len(holes):
            for own in self._own.values():
                own[:, holes, :, : self.column] = own[:, movers, :, : self.column]
        order = torch.arange(left, device=finished.device).index_copy(0, holes, movers)
        self.first_columns = self.first_columns[order]
        return order


class FixedSteps:
    """A layout whose shapes and tensors stay the same from step to step, as a CUDA graph needs.

    Columns that are yet to be written are masked, and the places of retired rows run on, unread.
    """

    def __init__(self, cache: DecodeCache, own: dict[int, Tensor], end: int) -> None:
        self._cache, self._own, self._end = cache, own, end
        self._first_columns = cache.first_columns.clone()
        self._column = self._first_columns.new_full((1,), cache.column)
        self._masks: dict[int | None, Tensor] = {}

    @property
    def used_up(self) -> bool:
        return self._cache.column >= self._end

    @property
    def positions(self) -> Tensor:
        return self._cache.shared_length + self._column - self._first_columns

    def catch_up(self) -> None:
        """With the cache, before each step and after its finished rows are retired."""
        self._column.fill_(self._cache.column)
        self._first_columns[: len(self._cache.first_columns)] = self._cache.first_columns
        self._masks.clear()

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        own = self._own[layer.index]
        own.index_copy_(3, self._column, torch.stack([key, value]).transpose(1, 2)[:, :, :, None])
        if layer.window not in self._masks:
            self._masks[layer.window] = _mask(
                self._cache.shared_length, self._first_columns, self._column, self._end, layer.window
            )
        return _attend(layer, query, own, self._cache.shared.get(layer.index), self._masks[layer.window])


def _mask(
    shared: int, first_columns: Tensor, column: int | Tensor, columns: int, window: int | None
) -> Tensor:
    """[rows, 1, 1, shared + columns], for tokens that are written to `column`."""
    offsets = torch.arange(columns, device=first_columns.device) - first_columns[:, None]
    in_prefix = torch.arange(shared, device=first_columns.device).expand(len(first_columns), -1)
    distances = (shared + column - first_columns)[:, None] - torch.cat([in_prefix, offsets + shared], dim=1)
    visible = (torch.cat([in_prefix, offsets], dim=1) >= 0) & (distances >= 0)
    if window is not None:
        visible &= distances < window
    return additive_mask(visible, torch.float32)[:, None, None]


def _attend(layer: Layer, query: Tensor, own: Tensor, shared: Tensor | None, mask: Tensor) -> Tensor:
    _, rows, key_heads, columns, width = own.shape
    # Scores are taken in fp32: large ones differ by less than half precision can tell apart.
    grouped = (query.transpose(0, 1).float() * layer.scale).reshape(rows, key_heads, -1, width)
    if has_flash(query.device, query.dtype, width, None):  # These GPUs need no fp32 copy of the keys.
        halves = query.transpose(0, 1).reshape(rows * key_heads, -1, width), own[0].flatten(0, 1).mT
        scores = torch.bmm(*halves, out_dtype=torch.float32).mul_(layer.scale).unflatten(0, (rows, key_heads))
    elif query.is_cpu:
        scores = (own[0].float() @ grouped.mT).mT.contiguous()  # BLAS would copy transposed keys.
    else:
        scores = grouped @ own[0].float().mT  # [rows, key heads, group, columns]
    if shared is not None:
        scores = torch.cat([torch.einsum("rhgw,hsw->rhgs", grouped, shared[0].float()), scores], dim=-1)
    weights = layer.cap(scores).add_(mask).softmax(-1).to(query.dtype)
    output = weights[..., -columns:] @ own[1]
    if shared is not None:
        output += torch.einsum("rhgs,hsw->rhgw", weights[..., :-columns], shared[1])
    return output.flatten(1, 2)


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
