"""Keys and values of how recent prompts began, so that a system prompt is not read for every request."""

from collections import deque
from collections.abc import Sequence

from ...inference.decoders import Opening
from ...inference.prefix_tree import Tokens, shared_length

_SHORTEST = 16
_MOST_KEPT = 16
_PROMPTS_REMEMBERED = 32
_NEARLY_ALL = 3 / 4
"""A kept opening that covers less of what prompts have in common is worth replacing by a longer one."""


class Openings:
    def __init__(self, most_tokens: int) -> None:
        self._most_tokens = most_tokens
        self._prompts = deque[Tokens](maxlen=_PROMPTS_REMEMBERED)
        self._kept: dict[Opening, str | None] = {}  # With its adapter. The last was used last.

    def for_batch(self, adapter: str | None, prompts: Sequence[Tokens]) -> Opening | None:
        """One that is known, or an empty one that the batch fills as it starts."""
        # Every row must read its last token itself.
        start = prompts[0][: min(shared_length(*prompts), min(map(len, prompts)) - 1)]
        common = max((shared_length(start, other) for other in (*self._prompts, *prompts[1:2])), default=0)
        self._prompts.append(prompts[0])
        ours = (each for each, owner in self._kept.items() if owner == adapter and each.states)
        overlaps = {each: shared_length(start, each.tokens) for each in ours}
        best = max(overlaps, key=overlaps.__getitem__, default=None)
        if best and (length := overlaps[best]) >= max(_SHORTEST, _NEARLY_ALL * common):
            self._kept[best] = self._kept.pop(best)
            return Opening(
                start[:length], {layer: each[:, :, :length] for layer, each in best.states.items()}
            )
        return self._new(adapter, start[:common]) if _SHORTEST <= common <= self._most_tokens else None

    def clear(self) -> None:
        self._kept.clear()

    def _new(self, adapter: str | None, tokens: Tokens) -> Opening:
        self._kept[opening := Opening(tokens)] = adapter
        while (
            len(self._kept) > _MOST_KEPT or sum(len(each.tokens) for each in self._kept) > self._most_tokens
        ):
            del self._kept[next(iter(self._kept))]
        return opening
