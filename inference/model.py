"""One base model in memory, on which BLUE and GREEN are adapters."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.settings.models import ModelSettings
from .adapter_files import adapter_hash, read_lineage
from .adapters import Adapters
from .attention import IMPLEMENTATION, Layout, is_packable
from .chat import ChatFormat
from .checkpoint import Checkpoint
from .linear import Prepacking, use_fast_linears
from .loading import load_network, load_tokenizer


def adapter_name(folder: Path) -> str:
    """What the adapter is called in memory. Copies of it have the same name."""
    return f"adapter_{adapter_hash(folder)[:16]}"


class LocalModel:
    def __init__(
        self, checkpoint: Checkpoint, settings: ModelSettings, device: torch.device | None = None
    ) -> None:
        self.checkpoint, self.settings = checkpoint, settings
        self.network: Any = load_network(checkpoint, settings, device)
        self.chat = ChatFormat(load_tokenizer(checkpoint), self.network.generation_config.eos_token_id)
        self.adapters = Adapters(self.network)
        self.packable = is_packable(self.network.config)
        self.context_length: int = getattr(self.network.config, "max_position_embeddings", 1 << 20)
        if self.packable:
            self.network.set_attn_implementation(IMPLEMENTATION)
        use_fast_linears(self.network)
        self.prepacking = Prepacking(self.network)

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def logit_cap(self) -> float | None:
        return getattr(self.network.config, "final_logit_softcapping", None)

    def use(self, adapter: Path | None) -> None:
        """Answer as this adapter from now on; None is the bare base."""
        name = adapter and adapter_name(adapter)
        if adapter and name and name not in self.adapters:
            self.load_adapter(name, adapter)
        self.adapters.activate(name)

    def load_adapter(self, name: str, folder: Path) -> None:
        lineage = read_lineage(folder)
        # AWQ moves scale between layers, so an adapter fits no other copy of "the same" model.
        if lineage and lineage.base_hash != self.checkpoint.hash:
            raise InputError(
                f"{folder}: trained on {lineage.base} ({lineage.base_hash[:12]}), "
                f"not on {self.checkpoint.name} ({self.checkpoint.hash[:12]}). Use its own base."
            )
        self.adapters.load(name, folder)

    def hidden_states(self, tokens: Any, positions: Any, layout: Layout) -> Tensor:
        """[tokens, width] for one packed row."""
        return self.network.model(
            input_ids=torch.as_tensor(tokens, device=self.device)[None],
            position_ids=torch.as_tensor(positions, device=self.device)[None],
            use_cache=False,
            layout=layout,
        ).last_hidden_state.squeeze(0)
