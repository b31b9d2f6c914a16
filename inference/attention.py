"""Attention over a prefix tree, plugged into transformers' own models."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from .branches import Branches, has_flash
from .precision import send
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
    """Each node sees its ancestors and itself, after `past` keys that all nodes see."""

    def __init__(self, tree: PrefixTree, device: torch.device, past: int = 0) -> None:
        self._tree, self._device, self._past = tree, device, past

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        flash = self._flash if has_flash(query.device, query.dtype, query.shape[2], layer.softcap) else None
        return (flash or self._blocks).attend(layer, query, key, value)

    @cached_property
    def _blocks(self) -> "_MaskedBlocks":
        """In depth-first order, all that a block needs from outside itself is its first node's ancestors.

        So the cost grows with the row's length and not with its square.
        """
        tree, device, past, nodes = self._tree, self._device, self._past, len(self._tree.tokens)
        # Small blocks waste the least arithmetic; a GPU would rather have few, large kernels.
        count = -(-nodes // (192 if device.type == "cpu" else 1024))
        ends = np.concatenate([np.full(past, nodes), tree.subtree_ends]) + past
        positions = np.concatenate([np.arange(past), tree.positions + past])
        blocks = [
            (send(own, device), send(np.flatnonzero(ends[: own[-1] + 1] > own[0]), device))
            for own in np.array_split(np.arange(past, past + nodes), count)
        ]
        return _MaskedBlocks(send(positions, device), send(ends, device), blocks)

    @cached_property
    def _flash(self) -> "FlashLayout | None":
        branches = Branches.of(self._tree, self._past)
        if branches is None:
            return None
        query_starts, key_starts, seen = (send(array, self._device) for array in branches.arrays)
        return FlashLayout(query_starts, key_starts, seen, branches.longest)


class FlashLayout:
    def __init__(self, query_starts: Tensor, key_starts: Tensor, seen: Tensor, longest: int) -> None:
        """The arrays of `Branches`, on the GPU. No branch sees more than `longest` keys."""
        self._starts, self._seen, self._longest = (query_starts.int(), key_starts.int()), seen, longest

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # The kernel leaves the gradients of padding keys unwritten. They end in a spare row.
        states = torch.nn.functional.pad(torch.stack([key, value]).transpose(1, 2), (0, 0, 0, 0, 0, 1))
        # The kernel under torch's `varlen_attn`, whose Python wrapper takes longer than the kernel runs.
        flash: Any = torch.ops.aten._flash_attention_forward
        return flash(
            query.transpose(0, 1),
            *states.index_select(1, self._seen),
            *self._starts,
            max_q=self._longest,
            max_k=self._longest,
            dropout_p=0.0,
            is_causal=True,
            return_debug_mask=False,
            scale=layer.scale,
            window_size_left=-1 if layer.window is None else layer.window - 1,
            window_size_right=0,
        )[0]


class _MaskedBlocks:
    """A row in blocks, each given as its own nodes and the keys that any of them sees."""

    def __init__(self, positions: Tensor, subtree_ends: Tensor, blocks: list[tuple[Tensor, Tensor]]) -> None:
        self._positions, self._ends, self._blocks = positions, subtree_ends, blocks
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
    # Not cuDNN's kernel, which is compiled again for each length of row.
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if query.is_cuda else nullcontext():
        output = torch.nn.functional.scaled_dot_product_attention(
            query[None], key[None], value[None], mask, scale=layer.scale, enable_gqa=len(key) != len(query)
        )
    return output.squeeze(0).transpose(0, 1)
