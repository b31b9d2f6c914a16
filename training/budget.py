"""How many tokens go into one pass."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..inference.prefix_tree import Tokens, group_by_prefix
from .examples import Example
from .head import chunk_bytes

DEFAULT_TOKENS = 512
# Longer rows are no faster, and would only take a GPU's memory from its other users.
_MOST_TOKENS = 8192
# What a GPU pass needs beside its kept activations, counted in layers: the gradients of the layer at work,
# and the inputs of those that will run again.
_WORKING_LAYERS = 4


def tokens_that_fit(scorer: nn.Module, layers: int, context_length: int, processes: int) -> int:
    """For the GPU's free memory, from what one trial pass keeps for backward."""
    trained = [parameter for parameter in scorer.parameters() if parameter.requires_grad]
    device = trained[0].device
    # Gradients, Adam's two moments and three copies of a pass's own gradients are yet to come.
    room = _free_bytes(device) - 6 * sum(parameter.nbytes for parameter in trained) - chunk_bytes(device)
    try:
        per_token = _kept_bytes_per_token(scorer, min(DEFAULT_TOKENS, context_length) // 2 - 1, device)
    except torch.OutOfMemoryError:
        return DEFAULT_TOKENS // 4
    # One process can repeat a pass that runs out of memory. Several cannot, so they keep further off.
    share = 0.95 if processes == 1 else 0.6
    fitting = int(share * room / (per_token * (1 + _WORKING_LAYERS / max(layers, 1))))
    return max(DEFAULT_TOKENS // 4, min(fitting, _MOST_TOKENS))


def _free_bytes(device: torch.device) -> int:
    unclaimed, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device))
    return min(unclaimed + torch.cuda.memory_reserved(device), allowed) - torch.cuda.memory_allocated(device)


@torch.enable_grad()
def _kept_bytes_per_token(
    score: Callable[[list[Example]], Tensor], length: int, device: torch.device
) -> float:
    before = torch.cuda.memory_allocated(device)
    scores = score([Example((0,), (0,) * length, (1,) * length, weight=1, problem="")])
    kept = torch.cuda.memory_allocated(device) - before
    del scores
    return kept / (2 * length)


def scoring_tokens(budget: int) -> int:
    """A GPU's pass with no backward keeps nothing, so it can be longer."""
    return max(budget, min(4 * budget, _MOST_TOKENS))


def kept_layers(layers: int, budget: int, tokens: int, device: torch.device) -> int:
    """How many can keep their activations, in a row of `tokens`."""
    working = 0 if device.type == "cpu" else _WORKING_LAYERS
    return (layers + working) * budget // tokens - working


def even_groups(items: Sequence[Sequence[Tokens]], budget: int) -> list[list[int]]:
    """As few groups as `budget` allows, of like size: launching a short row takes as long as a full one."""
    groups = list(group_by_prefix(items, budget))
    too_small = budget // 2
    while len(groups) > 1 and budget - too_small > budget // 16 + 1:
        middle = (too_small + budget) // 2
        tighter = list(group_by_prefix(items, middle))
        if len(tighter) > len(groups):
            too_small = middle
        else:
            groups, budget = tighter, middle
    return groups
