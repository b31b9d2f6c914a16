"""A prefix tree as FlashAttention takes it: one causal sequence for each leaf, and no mask."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from .prefix_tree import Indices, PrefixTree

# Each branch takes its own copy of the keys that it sees. Many twigs on one long stem are better masked.
_MOST_KEY_COPIES = 16


@cache
def has_flash(device: torch.device, dtype: torch.dtype, head_width: int, softcap: float | None) -> bool:
    return (
        device.type == "cuda"
        and dtype != torch.float32
        and softcap is None
        and head_width in range(8, 193, 8)  # Wider heads have no backward kernel on some cards.
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


@dataclass(frozen=True)
class Branches:
    """In depth-first order, the nodes after one leaf, up to the next, end that leaf's path from the root."""

    query_starts: Indices  # [branches + 1], into the row
    key_starts: Indices  # [branches + 1], into `seen`
    seen: Indices  # the keys of each branch in turn

    @classmethod
    def of(cls, tree: PrefixTree, past: int = 0) -> "Branches | None":
        """All nodes also see `past` keys, which come before the row's. None if there are too many copies."""
        leaves = np.flatnonzero(tree.subtree_ends == np.arange(len(tree.tokens)) + 1)
        key_starts = np.cumsum([0, *(past + tree.positions[leaves] + 1)])
        if key_starts[-1] > _MOST_KEY_COPIES * (past + len(tree.tokens)):
            return None
        by_last_node = {path[-1]: path for path in tree.paths}
        seen = [keys for leaf in leaves for keys in (np.arange(past), by_last_node[leaf] + past)]
        return cls(np.array([0, *(leaves + 1)]), key_starts, np.concatenate(seen))

    @property
    def arrays(self) -> tuple[Indices, Indices, Indices]:
        return self.query_starts, self.key_starts, self.seen

    @property
    def longest(self) -> int:
        return int(np.diff(self.key_starts).max())

    def padded(self, nodes: int, branches: int, keys: int) -> "Branches":
        """New nodes are one more branch. Other new branches are empty, and other new keys are `nodes`."""
        filler = np.arange(self.query_starts[-1], nodes)
        seen = np.concatenate([self.seen, filler])
        return Branches(
            pad_to(self.query_starts, branches + 1, nodes),
            pad_to(self.key_starts, branches + 1, len(seen)),
            pad_to(seen, keys, nodes),
        )


def pad_to(values: Indices, length: int, filler: int) -> Indices:
    return np.pad(values, (0, length - len(values)), constant_values=filler)
