"""Spreading the trainer over the processes that `accelerate launch` started."""

import atexit
import gc
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from ..core.settings.models import ModelSettings
from ..inference.checkpoint import Checkpoint
from ..inference.model import LocalModel
from ..inference.precision import choose_device
from .scorer import Scorer


def _launched_with_fsdp() -> bool:
    return os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"


def load_for_training(checkpoint: Checkpoint, settings: ModelSettings) -> LocalModel:
    """A model that will be sharded waits in host memory, since no one GPU may have room for it."""
    return LocalModel(checkpoint, settings, torch.device("cpu") if _launched_with_fsdp() else None)


def _leave_group() -> None:
    """Left running, the group's threads can abort a process that has finished its work."""
    if torch.distributed.is_initialized():
        gc.collect()
        torch.distributed.destroy_process_group()


class Devices:
    def __init__(self, settings: ModelSettings) -> None:
        self.device = choose_device(settings)
        self.count: int = 1
        self.rank: int = 0
        # A lone process goes without accelerate, which would keep to the first device that it was given.
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            self._accelerator = Accelerator(cpu=self.device.type == "cpu", mixed_precision="no")
            self.device = torch.device(self._accelerator.device)
            self.count, self.rank = self._accelerator.num_processes, self._accelerator.process_index
        self._sharded = _launched_with_fsdp() and self.count > 1
        atexit.unregister(_leave_group)
        atexit.register(_leave_group)

    def spread(self, scorer: Scorer) -> Any:
        """The module to call. Its gradients are averaged over the processes."""
        if self.count == 1:
            return scorer.to(self.device) if _launched_with_fsdp() else scorer
        if not self._sharded:
            return self._accelerator.prepare_model(scorer)
        # torch's own call, since accelerate shards on GPUs alone and this way is tested on CPUs.
        mesh = init_device_mesh(self.device.type, (self.count,))
        for module in (*scorer.layers, scorer):
            fully_shard(module, mesh=mesh)
        return scorer

    def accumulating(self, module: Any) -> AbstractContextManager[Any]:
        """For every pass of a step but the last. Sharded gradients are reduced each time, to stay sharded."""
        return module.no_sync() if self.count > 1 and not self._sharded else nullcontext()

    def total(self, values: Tensor) -> Tensor:
        if self.count > 1:
            torch.distributed.all_reduce(values)
        return values

    def least(self, number: int) -> int:
        value = torch.tensor(number, device=self.device)
        if self.count > 1:
            torch.distributed.all_reduce(value, torch.distributed.ReduceOp.MIN)
        return int(value)

    def any(self, condition: bool) -> bool:
        return bool(self.total(torch.tensor(int(condition), device=self.device)))

    def from_first(self, value: Any) -> Any:
        """The first process's value, once it has come this far."""
        box = [value]
        if self.count > 1:
            torch.distributed.broadcast_object_list(box)
        return box[0]
