"""LoRA adapters on one frozen network: adding, loading, switching and saving them."""

import warnings
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, get_peft_model_state_dict, inject_adapter_in_model
from peft.tuners import lora
from peft.utils import set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import InputError
from .adapter_files import CONFIG, WEIGHTS, let_servers_read
from .linear import linear

_PEFT_PREFIX = "base_model.model."


class _FusedLoraLinear(lora.Linear):
    """Uses our products, scales the narrow one and adds in place."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        name = self._active_adapter[0]
        if self._disable_adapters or name not in self.scaling:
            return self.base_layer(x)
        sides: Any = self.lora_A[name], self.lora_B[name]
        down, up = (side.weight.to(x.dtype) for side in sides)
        base = self.base_layer
        # The frozen product comes last, so recomputing activations stops short of it.
        if x.is_cuda and isinstance(base, nn.Linear):
            rows = x.flatten(0, -2)
            # cuBLAS adds its product to the update as it writes, which spares a pass over the output.
            update = functional.linear(functional.linear(rows, down) * self.scaling[name], up, base.bias)
            return update.addmm_(rows, base.weight.T).unflatten(0, x.shape[:-1])
        update = linear(linear(x.flatten(0, -2), down) * self.scaling[name], up)
        return base(x.flatten(0, -2)).add_(update).unflatten(0, x.shape[:-1])


class Adapters:
    def __init__(self, network: Any) -> None:
        self._network = network
        self._layers: list[Any] = []
        self.active: str | None = None

    def __contains__(self, name: str) -> bool:
        return name in getattr(self._network, "peft_config", {})

    def add(self, name: str, config: LoraConfig) -> None:
        # The first weights are drawn where they will be used: for a 7B model a CPU takes a second.
        with warnings.catch_warnings(), self._network.device:
            warnings.filterwarnings("ignore", "Already found a `peft_config`|fan_in_fan_out")
            inject_adapter_in_model(config, self._network, name)
        self._layers = [module for module in self._network.modules() if isinstance(module, lora.LoraLayer)]
        for layer in self._layers:
            if type(layer) is lora.Linear:
                layer.__class__ = _FusedLoraLinear
        for parameter in self.parameters(name).values():
            parameter.data = parameter.data.float()  # Small updates vanish in half precision.
        self._network.eval()
        self.activate(name)

    def load(self, name: str, folder: Path) -> None:
        try:
            config, weights = PeftConfig.from_pretrained(str(folder)), load_file(folder / WEIGHTS)
        except (OSError, ValueError, TypeError, SafetensorError) as error:
            raise InputError(f"{folder}: cannot read the adapter ({error}).") from error
        if not isinstance(config, LoraConfig) or not _is_plain(config, weights):
            raise InputError(
                f"{folder / CONFIG}: only plain LoRA on the layers' matrices is supported. "
                "Merge it into its base with PEFT, and use that as the base."
            )
        try:
            self.add(name, replace(config, init_lora_weights=True, lora_dropout=0.0))
            weights = {key.removeprefix(_PEFT_PREFIX): tensor for key, tensor in weights.items()}
            if odd := weights.keys() ^ self.weights(name).keys():
                raise ValueError(f"{min(odd)} is on one side only")
            set_peft_model_state_dict(self._network, weights, name)
        except (ValueError, RuntimeError) as error:
            self.remove(name)
            raise InputError(f"{folder}: the adapter does not fit this base ({str(error)[:200]}).") from error

    def remove(self, name: str) -> None:
        self.activate(None)
        for layer in self._layers:
            for store in (layer.lora_A, layer.lora_B, layer.lora_dropout, layer.scaling):
                if name in store:
                    del store[name]
        getattr(self._network, "peft_config", {}).pop(name, None)

    def activate(self, name: str | None) -> None:
        """None is the bare base."""
        for layer in self._layers:
            layer.enable_adapters(name is not None)
            if name is not None:
                layer.set_adapter(name)
        self.active = name

    def parameters(self, name: str) -> dict[str, torch.nn.Parameter]:
        return {key: value for key, value in self._network.named_parameters() if f".{name}." in key}

    def weights(self, name: str, values: dict[str, Tensor] | None = None) -> dict[str, Tensor]:
        """The adapter's tensors, or `values` for its parameters, under PEFT's names."""
        if values is None:
            return get_peft_model_state_dict(self._network, None, name, save_embedding_layers=False)
        return {key.replace(f".{name}.", "."): value for key, value in values.items()}

    def save(self, name: str, values: dict[str, Tensor], folder: Path, base_name: str) -> None:
        config = replace(
            self._network.peft_config[name], base_model_name_or_path=base_name, inference_mode=True
        )
        if isinstance(config.target_modules, set):  # A set's order would change the adapter's hash.
            config.target_modules = sorted(config.target_modules)
        config.save_pretrained(str(folder))
        tensors = {
            _PEFT_PREFIX + key: tensor.contiguous() for key, tensor in self.weights(name, values).items()
        }
        save_file(tensors, folder / WEIGHTS, metadata={"format": "pt"})
        let_servers_read(folder / CONFIG)


def _is_plain(config: LoraConfig, weights: dict[str, Tensor]) -> bool:
    """Our layers and our loss would pass over anything else, and so run another model than PEFT does."""
    changes_base = config.init_lora_weights not in (True, False, "gaussian", "eva", "orthogonal")
    variants = [getattr(config, each.name) for each in fields(config) if each.metadata.get("is_lora_variant")]
    extras = (config.lora_bias, config.modules_to_save, config.layer_replication, config.target_parameters)
    others = [
        key for key in weights if "lm_head." in key or not key.endswith(("lora_A.weight", "lora_B.weight"))
    ]
    return config.bias == "none" and not any((changes_base, *variants, *extras, others))
