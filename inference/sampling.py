"""Choosing each row's next token from its logits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# As in vLLM, anything lower is greedy. Dividing by far less would give NaN.
_LEAST_TEMPERATURE = 1e-5


class Sampling(NamedTuple):
    temperature: float = 0.0
    """0 is greedy."""
    top_p: float = 1.0
    alternatives: int = 0
    """How many of the likeliest tokens to report beside the chosen one."""


class Choice(NamedTuple):
    token: int
    logprob: float
    """Under the model itself, whatever the temperature. NaN when the logits overflowed."""
    alternatives: Sequence[tuple[int, float]]


def choose(logits: Tensor, samplings: Sequence[Sampling], draws: Tensor) -> list[Choice]:
    """Overwrites `logits`. `draws` is [rows, 1] in [0, 1): no row's token depends on another row."""
    groups: dict[Sampling, list[int]] = defaultdict(list)
    for row, sampling in enumerate(samplings):
        groups[sampling].append(row)
    if len(groups) == 1:
        return _choose_alike(logits, samplings[0], draws)
    choices: dict[int, Choice] = {}
    for sampling, rows in groups.items():
        choices.update(zip(rows, _choose_alike(logits[rows], sampling, draws[rows]), strict=True))
    return [choices[row] for row in range(len(samplings))]


def _choose_alike(logits: Tensor, sampling: Sampling, draws: Tensor) -> list[Choice]:
    best, tokens = logits.max(dim=-1, keepdim=True)
    logits -= best
    if sampling.temperature >= _LEAST_TEMPERATURE:
        weights = (logits / sampling.temperature).exp_()
        if sampling.top_p < 1:
            _keep_nucleus(weights, sampling.top_p)
        # One random number for each row; torch.multinomial draws one for every token of the vocabulary.
        cumulative = weights.cumsum_(dim=-1)
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:], right=True)
        tokens.clamp_(max=logits.shape[1] - 1)
    if sampling.alternatives:
        tokens = torch.cat([tokens, logits.topk(sampling.alternatives).indices], dim=1)
    logprobs = logits.gather(1, tokens) - logits.exp_().sum(dim=-1, keepdim=True).log_()
    return [
        Choice(ids[0], scores[0], tuple(zip(ids[1:], scores[1:], strict=True)))
        for ids, scores in zip(tokens.tolist(), logprobs.tolist(), strict=True)
    ]


def _keep_nucleus(weights: Tensor, top_p: float) -> None:
    """Zeroes all but the fewest, likeliest tokens that hold `top_p` of a row's weight, and their ties."""
    # On a CPU, numpy sorts with vector instructions, and torch would take as long as the network.
    rising = torch.from_numpy(np.sort(weights.numpy())) if weights.is_cpu else weights.sort().values
    cumulative = rising.cumsum(dim=-1)
    least = torch.searchsorted(cumulative, cumulative[:, -1:] * (1 - top_p), right=True)
    weights.masked_fill_(weights < rising.gather(1, least.clamp_(max=rising.shape[1] - 1)), 0)
