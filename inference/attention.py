"""Attention over a prefix tree, plugged into transformers' own models."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from .prefix_tree import PrefixTree

IMPLEMENTATION = "verdigris"

# In these, tokens meet only inside the attention function, which is told of any window or cap.
_PACKABLE_TYPES = {"llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"}


def is_packable(config: Any) -> bool:
    rope = str(getattr(config, "rope_parameters", ""))
    # These two kinds of rotary embedding change with the longest sequence in the batch.
    varies_with_batch = "dynamic" in rope or "longrope" in rope
    bidirectional = getattr(config, "use_bidirectional_attention", False)
    return config.model_type in _PACKABLE_TYPES and not varies_with_batch and not bidirectional


@dataclass(frozen=True)
class Layer:
    index: int
    scale: float
    window: int | None
    softcap: float | None

    def cap(self, scores: Tensor) -> Tensor:
        return scores if self.softcap is None else torch.tanh(scores / self.softcap) * self.softcap


class Layout(Protocol):
    """Decides which keys each token of a row sees."""

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """[heads or key heads, tokens, width] in, [tokens, heads, width] out."""
        ...


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, layout: Layout, **given: Any
) -> tuple[Tensor, None]:
    layer = Layer(module.layer_idx, given["scaling"], given.get("sliding_window"), given.get("softcap"))
    return layout.attend(layer, query.squeeze(0), key.squeeze(0), value.squeeze(0))[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


class TreeLayout:
    """Each node sees its ancestors and itself, after `past` keys that all nodes see.

    The row is cut into blocks. In depth-first order, all that a block needs from outside itself is
    the ancestors of its first node, so the cost grows with the row's length and not with its square.
    """

    def __init__(self, tree: PrefixTree, device: torch.device, past: int = 0) -> None:
        nodes = len(tree.tokens)
        # Small blocks waste the least arithmetic; a GPU would rather have few, large kernels.
        count = -(-nodes // (192 if device.type == "cpu" else 1024))
        ends = np.concatenate([np.full(past, nodes), tree.subtree_ends]) + past
        self._ends = torch.from_numpy(ends).to(device)
        self._positions = torch.from_numpy(np.concatenate([np.arange(past), tree.positions + past])).to(
            device
        )
        self._blocks = [
            (torch.from_numpy(own).to(device), torch.from_numpy(np.flatnonzero(ends[: own[-1] + 1] > own[0])))
            for own in np.array_split(np.arange(past, past + nodes), count)
        ]
        self._blocks = [(own, seen.to(device)) for own, seen in self._blocks]
        self._masks: dict[int | None, list[Tensor]] = {}

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if layer.window not in self._masks:
            self._masks[layer.window] = [
                additive_mask(self._visible(own, seen, layer.window), query.dtype)
                for own, seen in self._blocks
            ]
        masks = self._masks[layer.window]
        if len(masks) == 1:
            return _masked_attention(layer, query, key, value, masks[0])
        queries = query.split([len(own) for own, _ in self._blocks], dim=1)
        return torch.cat(
            [
                _masked_attention(layer, part, key.index_select(1, seen), value.index_select(1, seen), mask)
                for part, (_, seen), mask in zip(queries, self._blocks, masks, strict=True)
            ]
        )

    def _visible(self, own: Tensor, seen: Tensor, window: int | None) -> Tensor:
        visible = (seen <= own[:, None]) & (own[:, None] < self._ends[seen])  # [own, seen]
        if window is not None:
            visible &= self._positions[own, None] - self._positions[seen] < window
        return visible


def _masked_attention(layer: Layer, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    # The fused CUDA kernel that takes a mask does not take grouped heads, and none takes a cap.
    if layer.softcap is not None or query.is_cuda:
        key, value = (tensor.repeat_interleave(len(query) // len(tensor), dim=0) for tensor in (key, value))
    if layer.softcap is not None:
        scores = layer.cap(query.float() @ key.float().mT * layer.scale) + mask
        return (scores.softmax(-1).to(value.dtype) @ value).transpose(0, 1)
    output = torch.nn.functional.scaled_dot_product_attention(
        query[None], key[None], value[None], mask, scale=layer.scale, enable_gqa=len(key) != len(query)
    )
    return output.squeeze(0).transpose(0, 1)
