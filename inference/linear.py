"""Matrix products with frozen weights, which are nearly all of a model's work."""

from typing import Any

import torch
from torch import Tensor, nn

# torch sends fp32 products to BLAS. Its oneDNN kernel gives the same precision, up to twice as fast.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, outside autograd."""
    if _HAS_ONEDNN and torch.backends.mkldnn.enabled and x.is_cpu and x.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")  # pyright: ignore
    return nn.functional.linear(x, weight, bias)


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return product(gradients[0], ctx.saved_tensors[0].T), None, None


class FrozenLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if input.requires_grad:
            return _FrozenProduct.apply(input, self.weight, self.bias)  # pyright: ignore[reportReturnType]
        return product(input, self.weight, self.bias)


def use_fast_linears(network: nn.Module) -> None:
    for module in network.modules():
        if type(module) is nn.Linear and not module.weight.requires_grad:
            module.__class__ = FrozenLinear
