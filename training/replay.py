"""A GPU's passes, forward and backward, as CUDA graphs over rows that are padded to a few fixed shapes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..inference.attention import FlashLayout
from ..inference.branches import Branches, has_flash, pad_to
from ..inference.cuda_graphs import recording
from ..inference.model import LocalModel
from ..inference.prefix_tree import PrefixTree

_LONGEST_ROW = 4096  # A longer row keeps a GPU busy however slowly it is launched.
_ROW_STEP = 128
_PADDING_WORTH_A_RECORDING = 4096
_ROWS_BEFORE_RECORDING_AGAIN = 16


def can_replay(model: LocalModel) -> bool:
    if not model.packable:
        return False
    attention = model.network.model.layers[0].self_attn
    softcap = getattr(attention, "attn_logit_softcapping", None)
    return has_flash(model.device, model.network.dtype, attention.head_dim, softcap)


class Shape(NamedTuple):
    nodes: int
    branches: int
    repeated_keys: int

    @classmethod
    def of(cls, branches: Branches, budget: int) -> "Shape":
        """Rounded up, and widely where that costs little."""
        nodes, count = int(branches.query_starts[-1]), len(branches.query_starts) - 1
        return cls(
            min(-(-nodes // _ROW_STEP) * _ROW_STEP, budget),
            _power_of_two(max(count, 16)) + 1,  # The padding is a branch too.
            _power_of_two(max(len(branches.seen) - nodes, 2048)),
        )

    def holds(self, other: "Shape") -> bool:
        return all(mine >= theirs for mine, theirs in zip(self, other, strict=True))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Replays:
    """All recordings work in the memory of the largest, which nothing else can use while they last."""

    def __init__(self, model: LocalModel) -> None:
        self._model = model
        self._recordings: dict[Shape, _Recording] = {}
        self._padding: Counter[Shape] = Counter()
        self._rows_to_wait = 0

    def hidden_states(self, tree: PrefixTree, budget: int) -> Tensor | None:
        """None for a row that should run in the usual way. Its backward must come before the next row."""
        if not torch.is_grad_enabled():
            self.forget()
            return None
        branches = Branches.of(tree)
        if branches is None or len(tree.tokens) > min(budget, _LONGEST_ROW):
            self.forget()
            self._rows_to_wait = _ROWS_BEFORE_RECORDING_AGAIN
            return None
        if self._rows_to_wait:
            self._rows_to_wait -= 1
            return None
        chosen = self._recording_for(Shape.of(branches, budget))
        chosen.load(tree, branches)
        hidden: Any = _Replay.apply(chosen, *chosen.parameters)
        return hidden[: len(tree.tokens)]

    def forget(self) -> None:
        """Give the memory back."""
        self._recordings.clear()

    def _recording_for(self, shape: Shape) -> "_Recording":
        """A row borrows a longer recording, until its shape has wasted as much as its own would cost."""
        nearest = min((known for known in self._recordings if known.holds(shape)), default=None)
        if nearest is None:
            shape = Shape(*map(max, zip(shape, *self._recordings, strict=True)))
            self.forget()
        else:
            self._padding[shape] += nearest.nodes - shape.nodes
            if nearest.nodes == shape.nodes or self._padding[shape] < _PADDING_WORTH_A_RECORDING:
                return self._recordings[nearest]
        self._recordings[shape] = _Recording(self._model, shape, next(iter(self._recordings.values()), None))
        return self._recordings[shape]


class _Recording:
    """Both passes for one shape. They read and write fixed tensors."""

    def __init__(self, model: LocalModel, shape: Shape, largest: "_Recording | None") -> None:
        self._shape, device = shape, model.device
        self.parameters = [parameter for parameter in model.network.parameters() if parameter.requires_grad]
        self.gradients: list[Tensor] = (
            largest.gradients if largest else [torch.empty_like(parameter) for parameter in self.parameters]
        )
        sizes = [shape.nodes] * 2 + [shape.branches + 1] * 2 + [shape.nodes + shape.repeated_keys]
        self._row = torch.empty(sum(sizes), dtype=torch.long, device=device)
        tokens, positions, query_starts, key_starts, seen = self._row.split(sizes)
        with recording(device, largest and largest.forward) as forward:
            hidden = model.hidden_states(
                tokens, positions, FlashLayout(query_starts, key_starts, seen, shape.nodes)
            )
        self.hidden, self.of_hidden = hidden.detach(), torch.empty_like(hidden)
        with recording(device, forward) as backward:
            gradients = torch.autograd.grad(hidden, self.parameters, self.of_hidden)
            torch._foreach_copy_(self.gradients, gradients)  # pyright: ignore
        self.forward: Any = forward
        self.backward: Any = backward

    def load(self, tree: PrefixTree, branches: Branches) -> None:
        nodes, count, repeated_keys = self._shape
        row = [pad_to(tree.tokens, nodes, 0), pad_to(tree.positions, nodes, 0)]
        row += branches.padded(nodes, count, nodes + repeated_keys).arrays
        self._row.copy_(torch.from_numpy(np.concatenate(row)), non_blocking=True)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recorded: _Recording, *_parameters: Tensor) -> Tensor:
        ctx.recorded = recorded
        recorded.forward.replay()
        return recorded.hidden.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        recorded: _Recording = ctx.recorded
        recorded.of_hidden.copy_(gradients[0])
        recorded.backward.replay()
        # Copies, all in a few kernels, since the next replay writes over these.
        return None, *torch._foreach_mul(recorded.gradients, 1.0)  # pyright: ignore
