"""The weighted DPO + NLL loss (DPO: Rafailov et al., 2023, arXiv 2305.18290)."""

from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import logsigmoid


class PairLosses(NamedTuple):
    """Each is [pairs]."""

    total: Tensor
    dpo: Tensor
    nll: Tensor
    margin: Tensor


def pair_losses(
    policy: Tensor, reference: Tensor, chosen_tokens: Tensor, *, beta: float, nll_weight: float
) -> PairLosses:
    """`policy` and `reference` are [pairs, 2]: the log-probabilities of chosen and of rejected."""
    chosen_reward, rejected_reward = (beta * (policy - reference)).unbind(dim=1)
    margin = chosen_reward - rejected_reward
    dpo = -logsigmoid(margin)
    nll = -policy[:, 0] / chosen_tokens
    return PairLosses(dpo + nll_weight * nll, dpo, nll, margin)


def weighted_share(values: Tensor, weights: Tensor, batch_size: int, mean_weight: float) -> Tensor:
    """What these pairs add to their batch's mean."""
    # Divide by the dataset's mean weight: a batch's own mean would cancel the weights.
    return (values * weights).sum(dim=-1) / (batch_size * mean_weight)
