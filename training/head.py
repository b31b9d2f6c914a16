"""Log-probabilities of target tokens, without ever holding all logits."""

from typing import Any

import torch
from torch import Tensor

from ..inference.linear import product

# Logits in memory at once. Under 32 MB, glibc reuses a block instead of mapping fresh pages.
_CHUNK_LOGITS = {"cpu": 7_800_000, "cuda": 100_000_000}


def chunk_bytes(device: torch.device) -> int:
    """A chunk of logits in fp32, and in half precision on the way in and out."""
    return 8 * _CHUNK_LOGITS[device.type]


def token_logprobs(hidden: Tensor, head: Tensor, targets: Tensor, cap: float | None) -> Tensor:
    """[tokens] from hidden states [tokens, width] and a frozen output matrix [vocabulary, width]."""
    return _TokenLogprobs.apply(hidden, head, targets, cap)  # pyright: ignore[reportReturnType]


class _TokenLogprobs(torch.autograd.Function):
    """The head is frozen, so a token's gradient is one vector, known as soon as its logits are.

    Keeping that vector, and not the logits, spares both their memory and computing them again.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, head: Tensor, targets: Tensor, cap: float | None) -> Tensor:
        chunks = -(-len(hidden) // max(1, _CHUNK_LOGITS[hidden.device.type] // len(head)))
        logprobs: list[Tensor] = []
        slopes: list[Tensor] = []
        for states, wanted in zip(hidden.chunk(chunks), targets[:, None].chunk(chunks), strict=True):
            logits = product(states, head).float()
            overflowed = ~logits.sum(dim=1).isfinite()  # Checked first: the cap would hide it.
            cap_slope = None
            if cap is not None:
                cap_slope = 1 - logits.div_(cap).tanh_().square()
                logits *= cap
            logits -= logits.amax(dim=1, keepdim=True)
            picked = logits.gather(1, wanted)
            totals = logits.exp_().sum(dim=1, keepdim=True)
            logprobs.append((picked - totals.log())[:, 0].masked_fill_(overflowed, torch.nan))
            if ctx.needs_input_grad[0]:
                # d logprob / d logits = one-hot - softmax
                slope = logits.div_(-totals).scatter_add_(1, wanted, torch.ones_like(picked))
                if cap_slope is not None:
                    slope *= cap_slope
                slopes.append(product(slope.to(head.dtype), head.T))
        if slopes:
            ctx.save_for_backward(torch.cat(slopes))
        return torch.cat(logprobs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        (slopes,) = ctx.saved_tensors
        return (gradients[0][:, None] * slopes).to(slopes.dtype), None, None, None
