"""The log-probability that a model gives to each side of each pair."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from transformers.modeling_layers import GradientCheckpointingLayer

from ..inference.attention import TreeLayout
from ..inference.model import LocalModel
from ..inference.precision import send
from ..inference.prefix_tree import PrefixTree, Tokens, group_by_prefix
from .budget import DEFAULT_TOKENS, even_groups, kept_layers, scoring_tokens
from .examples import Example
from .head import token_logprobs
from .replay import Replays


def _lean_mlp(mlp: Any, x: Tensor) -> Any:
    """Keeps two of a gated MLP's four wide tensors for backward. The other two are cheap to make again."""

    def narrow(gate: Tensor, up: Tensor) -> Tensor:
        return mlp.down_proj(mlp.act_fn(gate) * up)

    wide = mlp.gate_proj(x), mlp.up_proj(x)
    if not torch.is_grad_enabled():
        return narrow(*wide)
    return checkpoint(narrow, *wide, use_reentrant=False, preserve_rng_state=False)


def _keeping_attention() -> Any:
    """In a long row on a CPU, attention is nearly half of a layer's work, and its output is small."""
    attention: Any = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return create_selective_checkpoint_contexts([attention.default])


class Scorer(nn.Module):
    """A module, so that accelerate can spread it over devices."""

    def __init__(self, model: LocalModel, token_budget: int | None) -> None:
        super().__init__()
        self.network = model.network
        self.token_budget = token_budget or DEFAULT_TOKENS
        self.replays: Replays | None = None
        self.model = model
        self.layers = [m for m in model.network.modules() if isinstance(m, GradientCheckpointingLayer)]
        if model.packable:
            for layer in self.layers:
                mlp = layer.get_submodule("mlp")
                mlp.forward = partial(_lean_mlp, mlp)

    def micro_batches(self, examples: Sequence[Example]) -> list[list[Example]]:
        if not self.model.packable:
            return [[example] for example in examples]
        items, budget = [example.sequences for example in examples], self.token_budget
        if self.model.device.type == "cpu":
            groups = group_by_prefix(items, budget)
        else:
            groups = even_groups(items, budget if torch.is_grad_enabled() else scoring_tokens(budget))
        return [[examples[index] for index in group] for group in groups]

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """[pairs, 2]: chosen, then rejected."""
        sequences = [sequence for example in examples for sequence in example.sequences]
        starts = [len(example.prompt) for example in examples for _ in example.sequences]
        score = self._packed if self.model.packable else self._unpacked
        scores = score(sequences, starts)
        return torch.stack([scores[0::2], scores[1::2]], dim=1)

    def _packed(self, sequences: list[Tokens], starts: list[int]) -> Tensor:
        model = self.model
        tree = PrefixTree.of([sequence[:-1] for sequence in sequences])  # A last token predicts nothing.
        self._recompute_if_over_budget(len(tree.tokens))
        hidden = self.replays.hidden_states(tree, self.token_budget) if self.replays else None
        if hidden is None:
            tokens, positions = send(np.stack([tree.tokens, tree.positions]), model.device)
            hidden = model.hidden_states(tokens, positions, TreeLayout(tree, model.device))

        # Answers that begin alike predict the same token from the same node: score that once.
        steps = [
            np.stack([path[start - 1 :], sequence[start:]])
            for path, sequence, start in zip(tree.paths, sequences, starts, strict=True)
        ]
        distinct, repeats = np.unique(np.concatenate(steps, axis=1), axis=1, return_inverse=True)
        nodes, targets = send(distinct, model.device)
        logprobs = token_logprobs(hidden[nodes], self.network.lm_head.weight, targets, model.logit_cap)
        answers = logprobs[send(repeats, model.device)].split([step.shape[1] for step in steps])
        return torch.stack([answer.sum() for answer in answers])

    def _unpacked(self, sequences: list[Tokens], starts: list[int]) -> Tensor:
        self._recompute_if_over_budget(sum(map(len, sequences)))
        tokens = nn.utils.rnn.pad_sequence(
            [torch.tensor(sequence) for sequence in sequences], batch_first=True
        )
        tokens = tokens.to(self.model.device)  # Padding follows each sequence, so no real token sees it.
        logits = self.network(
            input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False
        ).logits
        return -torch.stack(
            [
                nn.functional.cross_entropy(
                    logits[row, start - 1 : len(sequence) - 1].float(),
                    tokens[row, start : len(sequence)],
                    reduction="sum",
                )
                for row, (sequence, start) in enumerate(zip(sequences, starts, strict=True))
            ]
        )

    def _recompute_if_over_budget(self, tokens: int) -> None:
        """Keep the activations of as many layers as the budget holds; the rest run again in backward."""
        kept = len(self.layers)
        if torch.is_grad_enabled():
            kept = kept_layers(kept, self.token_budget, tokens, self.model.device)
        recompute = partial(checkpoint, use_reentrant=False)
        if self.model.device.type == "cpu":
            recompute = partial(recompute, context_fn=_keeping_attention)
        for number, layer in enumerate(reversed(self.layers)):
            # The layer's own flag alone: `train()` would also turn on dropout below it.
            layer.training = layer.gradient_checkpointing = number >= kept
            layer._gradient_checkpointing_func = recompute  # pyright: ignore
