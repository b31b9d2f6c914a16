"""Matrix products, which are nearly all of a model's work."""

import os
from typing import Any

import torch
from torch import Tensor, nn

# torch sends fp32 products to BLAS. Its oneDNN kernel gives the same precision, up to twice as fast.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)

# Each row length makes new kernels, and by default oneDNN keeps 1,024 of them. One pass needs about 30.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "48")

_MOST_PREPACKED_BYTES = 2**31
_USUAL_ROWS = 64

_PLAIN_RMS_NORMS = {"LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm"}


def _suits_onednn(x: Tensor) -> bool:
    return _HAS_ONEDNN and bool(torch.backends.mkldnn.enabled) and x.is_cpu and x.dtype == torch.float32


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, outside autograd."""
    if _suits_onednn(x):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")  # pyright: ignore
    return nn.functional.linear(x, weight, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight  # Not a saved tensor, which would make checkpointing repeat this product.
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(x)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        of_x = product(gradients[0], ctx.weight.T) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return of_x, None, None
        outputs, inputs = gradients[0].flatten(0, -2).T, ctx.saved_tensors[0].flatten(0, -2).T
        # oneDNN copies a transposed first operand, so the narrow one goes there.
        return (
            of_x,
            product(outputs, inputs) if len(outputs) < len(inputs) else product(inputs, outputs).T,
            None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`product` with gradients for x and the weight. The bias is frozen."""
    if torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad):
        return _Linear.apply(x, weight, bias)  # pyright: ignore[reportReturnType]
    return product(x, weight, bias)


class FrozenLinear(nn.Linear):
    prepacked: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.prepacked is None or torch.is_grad_enabled():
            return linear(input, self.weight, self.bias)
        return product(input, self.prepacked, self.bias)


class Prepacking:
    """Copies of the weights in oneDNN's own order, which it otherwise makes anew in every product."""

    def __init__(self, network: nn.Module) -> None:
        linears = [module for module in network.modules() if isinstance(module, FrozenLinear)]
        fits = sum(each.weight.nbytes for each in linears) <= _MOST_PREPACKED_BYTES
        self._linears = linears if fits else []

    def make(self) -> None:
        for each in self._linears:
            if each.prepacked is None and _suits_onednn(each.weight):
                each.prepacked = torch.ops.mkldnn._reorder_linear_weight(each.weight, _USUAL_ROWS)  # pyright: ignore

    def drop(self) -> None:
        for each in self._linears:
            each.prepacked = None


class _FusedRMSNorm(nn.Module):
    """On a GPU, one kernel in place of eight, which also keeps no fp32 copy of x for backward."""

    weight: Tensor
    variance_epsilon: float

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.rms_norm(x, x.shape[-1:], self.weight, self.variance_epsilon)


def use_fast_linears(network: nn.Module) -> None:
    """And the norms that feed them."""
    for module in network.modules():
        if type(module).__name__ in _PLAIN_RMS_NORMS and module.get_parameter("weight").is_cuda:
            module.__class__ = _FusedRMSNorm
        if type(module) is nn.Linear and not module.weight.requires_grad:
            module.__class__ = FrozenLinear
