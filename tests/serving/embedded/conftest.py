import asyncio

import pytest
import torch

from verdigris.core.settings.models import DecodingSettings
from verdigris.inference import batch
from verdigris.serving.embedded.upstream import EmbeddedUpstream


@pytest.fixture
def model(tiny_model, load):
    return load(tiny_model())


@pytest.fixture
def serve():
    """Runs `scenario(upstream, base)`, and closes the upstream."""

    def run(model, scenario, **decoding):
        async def main():
            upstream = EmbeddedUpstream(model, DecodingSettings(**({"max_new_tokens": 12} | decoding)))
            try:
                return await asyncio.wait_for(scenario(upstream, await upstream.load("base", None)), 60)
            finally:
                await upstream.close()

        return asyncio.run(main())

    return run


@pytest.fixture
def dictate(model, monkeypatch):
    """Makes the model write this text and then stop, by raising the logit of each token in turn."""
    choose = batch.choose

    def script(text):
        tokens = iter([*model.chat.tokenizer.encode(text, add_special_tokens=False), 1])

        def dictated(logits, samplings, draws):
            return choose(logits.index_fill(1, torch.tensor([next(tokens)]), 100), samplings, draws)

        monkeypatch.setattr(batch, "choose", dictated)

    return script
