"""One optimizer step, on one device or many."""

import gc
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

import torch
from torch import Tensor

from ..core.errors import VerdigrisError
from ..core.progress import Advance, notice
from ..core.settings.models import TrainSettings
from ..inference.precision import send
from .budget import tokens_that_fit
from .devices import Devices
from .examples import Example
from .loss import PairLosses, pair_losses, weighted_share
from .reference import Scores
from .replay import Replays, can_replay
from .scorer import Scorer

T = TypeVar("T")


class Stepper:
    """Every process is given the whole batch, and runs its own share of it."""

    def __init__(self, scorer: Scorer, settings: TrainSettings, devices: Devices) -> None:
        self._scorer, self._settings, self._devices = scorer, settings, devices
        if scorer.network.device.type == "cuda":
            self._suit_gpu()
        self._module = devices.spread(scorer)
        # Listed after spreading, since sharding replaces them.
        self.parameters = {
            name: value for name, value in scorer.network.named_parameters() if value.requires_grad
        }
        self.optimizer = torch.optim.AdamW(self.parameters.values(), weight_decay=0.0, fused=True)
        # fp16 gradients underflow unless the loss is scaled up first.
        in_fp16 = scorer.network.get_input_embeddings().weight.dtype == torch.float16
        self.scaler = torch.GradScaler(devices.device.type, init_scale=1024, enabled=in_fp16)

    def _suit_gpu(self) -> None:
        scorer, processes = self._scorer, self._devices.count
        if self._settings.micro_batch_tokens is None:
            fitting = tokens_that_fit(scorer, len(scorer.layers), scorer.model.context_length, processes)
            scorer.token_budget = self._devices.least(fitting)
        if processes == 1 and can_replay(scorer.model):
            scorer.replays = Replays(scorer.model)

    @torch.no_grad()
    def score(self, examples: Sequence[Example], advance: Advance = lambda _: None) -> Tensor:
        """[pairs, 2] for all examples, on every process."""

        def run() -> Tensor:
            scores = torch.zeros(len(examples), 2, device=self._devices.device)
            place = {id(example): index for index, example in enumerate(examples)}
            for batch, counts in self._own_micro_batches(examples):
                rows = send([place[id(example)] for example in batch], scores.device)
                scores[rows] += self._module(batch) * counts
                advance(len(batch) * self._devices.count)
            return scores

        return _finite(self._devices.total(self._within_memory(run)))

    def losses(self, examples: Sequence[Example], policy: Tensor, reference: Scores) -> PairLosses:
        return pair_losses(
            policy,
            send([reference[example.key] for example in examples], policy.device, policy.dtype),
            send([len(example.chosen) for example in examples], policy.device, policy.dtype),
            beta=self._settings.beta,
            nll_weight=self._settings.nll_weight,
        )

    def backward(self, examples: Sequence[Example], reference: Scores, mean_weight: float) -> list[float]:
        """Leave the batch's gradient on the parameters. Returns its weighted means, as in `PairLosses`."""

        def one_pass(batch: list[Example], counts: bool) -> Tensor:
            losses = torch.stack(self.losses(batch, self._module(batch), reference))
            weights = send([example.weight * counts for example in batch], losses.device, losses.dtype)
            shares = weighted_share(losses, weights, len(examples), mean_weight)
            # Processes average their gradients, and these shares have to add up.
            self.scaler.scale(shares[0] * self._devices.count).backward()
            return shares.detach()

        def run() -> Tensor:
            self.optimizer.zero_grad()
            means = torch.zeros(len(PairLosses._fields), device=self._devices.device)
            batches = self._own_micro_batches(examples)
            for number, (batch, counts) in enumerate(batches, start=1):
                with nullcontext() if number == len(batches) else self._devices.accumulating(self._module):
                    means += one_pass(batch, counts)
            return means

        return _finite(self._devices.total(self._within_memory(run))).tolist()

    def update(self, learning_rate: float) -> None:
        optimizer = self.optimizer
        (group,) = optimizer.param_groups
        group["lr"] = learning_rate
        self.scaler.unscale_(optimizer)
        norm = torch.nn.utils.clip_grad_norm_(group["params"], self._settings.max_grad_norm)
        if not self.scaler.is_enabled():  # The scaler skips an overflowing step by itself.
            _finite(norm)
        self.scaler.step(optimizer)
        self.scaler.update()

    def _own_micro_batches(self, examples: Sequence[Example]) -> list[tuple[list[Example], bool]]:
        """Each with whether it counts: sharded weights need all processes to make as many passes."""
        processes = self._devices.count
        by_size = sorted(examples, key=lambda example: sum(map(len, example.sequences)))
        shares = [self._scorer.micro_batches(by_size[rank::processes]) for rank in range(processes)]
        own = shares[self._devices.rank]
        idle = max(map(len, shares)) - len(own)
        return [(batch, True) for batch in own] + [(by_size[:1], False)] * idle

    def _within_memory(self, work: Callable[[], T]) -> T:
        while True:
            try:
                return work()
            except RuntimeError as error:
                if not (isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)):
                    raise
                # One process cannot start again alone: the others are waiting inside the same pass.
                if self._scorer.token_budget == 1 or self._devices.count > 1:
                    raise VerdigrisError(
                        "out of memory. Lower train.micro_batch_tokens or train.max_length."
                    ) from error
            # Out here the traceback is gone, and with it the tensors of the failed pass.
            self._scorer.token_budget //= 2
            if self._scorer.replays:
                self._scorer.replays.forget()
            gc.collect()
            torch.cuda.empty_cache()
            notice(f"Out of memory: going on with micro-batches of {self._scorer.token_budget} tokens.")


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise VerdigrisError(
            "the loss is not a finite number, so nothing was saved. "
            "Set model.precision to bf16 or fp32, or lower train.learning_rate."
        )
    return values
