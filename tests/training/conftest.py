import pytest

from verdigris.core.records import Pair
from verdigris.core.settings.models import TrainSettings
from verdigris.training.devices import Devices
from verdigris.training.examples import encode_pairs
from verdigris.training.scorer import Scorer
from verdigris.training.stepper import Stepper
from verdigris.training.trainer import start_green


@pytest.fixture
def pairs():
    """Prompts and answers that share beginnings, in uneven lengths."""
    return [
        Pair(
            prompt=[
                {"role": "system", "content": "Give the answer."},
                {"role": "user", "content": f"What is {n % 5} + {n}?" + " Well?" * (n % 3)},
            ],
            chosen=f"The answer is {n % 5 + n}." + " Yes." * (n % 2),
            rejected=f"The answer is {n * 7 + 1}" if n % 4 else "No",
        )
        for n in range(8)
    ]


@pytest.fixture
def gradients(load):
    """Our loss and gradients for an adapter, with the bare base as the reference."""

    def compute(base, adapter, pairs, where=None, **changes):
        settings, model = TrainSettings(**changes), load(base, **where or {})
        examples, _ = encode_pairs(pairs, model.chat, settings.max_length)
        scorer = Scorer(model, settings.micro_batch_tokens)
        reference = {example.key: scorer([example])[0].tolist() for example in examples}
        name = start_green(model, settings, adapter, seed=0)
        parameters = model.adapters.parameters(name)
        stepper = Stepper(scorer, settings, Devices(model.settings))
        mean_weight = sum(example.weight for example in examples) / len(examples)
        loss, *_ = stepper.backward(examples, reference, mean_weight)
        scale = stepper.scaler.get_scale()
        return loss, {
            key.replace(f".{name}", ""): value.grad.cpu() / scale for key, value in parameters.items()
        }

    return compute
