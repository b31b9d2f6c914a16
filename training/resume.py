"""The state of a run between two steps: all that it needs to go on as if it had never stopped."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor

from ..core.files import staged
from ..core.progress import notice
from .devices import Devices
from .stepper import Stepper


@dataclass
class Progress:
    steps: list[dict[str, float]] = field(default_factory=list[dict[str, float]])
    development_losses: list[float] = field(default_factory=list[float])
    best_weights: dict[str, Tensor] = field(default_factory=dict[str, Tensor])


def whole(tensors: dict[Any, Tensor]) -> dict[Any, Tensor]:
    """Copies on the CPU. Every process must call it, since sharded tensors are gathered."""
    return {
        name: (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach().to("cpu", copy=True)
        for name, tensor in tensors.items()
    }


def _placed_like(tensor: Tensor, parameter: Tensor) -> Tensor:
    if isinstance(parameter, DTensor) and tensor.ndim:
        return distribute_tensor(tensor.to(parameter.device), parameter.device_mesh, parameter.placements)
    return tensor


class ResumeFile:
    def __init__(self, path: Path, run_key: str, stepper: Stepper, devices: Devices) -> None:
        self._path, self._run_key, self._stepper, self._devices = path, run_key, stepper, devices
        self._parameters = stepper.parameters

    def save(self, progress: Progress) -> None:
        optimizer = self._stepper.optimizer
        state = {
            "run_key": self._run_key,
            "progress": vars(progress),
            "weights": whole(self._parameters),
            "moments": {name: whole(optimizer.state[value]) for name, value in self._parameters.items()},
            "scaler": self._stepper.scaler.state_dict(),
        }
        if self._devices.rank == 0:
            with staged(self._path) as draft:
                torch.save(state, draft)

    @torch.no_grad()
    def restore(self) -> Progress:
        """A fresh start, unless the file was saved by a run of the same model, pairs and settings."""
        state = self._devices.from_first(self._read() if self._devices.rank == 0 else {})
        if state.get("run_key") != self._run_key:
            return Progress()
        for name, parameter in self._parameters.items():
            parameter.copy_(_placed_like(state["weights"][name], parameter))
            self._stepper.optimizer.state[parameter] = {
                kind: _placed_like(moment.to(parameter.device), parameter)
                for kind, moment in state["moments"][name].items()
            }
        self._stepper.scaler.load_state_dict(state["scaler"])
        return Progress(**state["progress"])

    def _read(self) -> dict[str, Any]:
        try:
            return torch.load(self._path, weights_only=True)
        except FileNotFoundError:
            return {}
        except Exception:  # A damaged archive or pickle can raise nearly anything.
            notice(f"{self._path} cannot be read, so training starts afresh.")
            return {}
