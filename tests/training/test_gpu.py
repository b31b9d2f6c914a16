import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from verdigris.core.records import Pair
from verdigris.core.settings.models import DecodingSettings, TrainSettings
from verdigris.inference import decoders
from verdigris.inference.adapter_files import WEIGHTS
from verdigris.inference.attention import Layer, TreeLayout
from verdigris.inference.decode_cache import DecodeCache
from verdigris.inference.generation import generate
from verdigris.inference.prefix_tree import PrefixTree
from verdigris.training import replay
from verdigris.training.examples import encode_pairs
from verdigris.training.scorer import Scorer
from verdigris.training.stepper import Stepper
from verdigris.training.trainer import start_green, train

pytestmark = pytest.mark.gpu
QUICK = TrainSettings(rank=4, alpha=8, learning_rate=2e-3, batch_size=4, micro_batch_tokens=60)
AUTOMATIC = QUICK.model_copy(update={"micro_batch_tokens": None})


def relative_error(found, expected):
    found, expected = (torch.cat([t.flatten().float().cpu() for t in side]) for side in (found, expected))
    return ((found - expected).norm() / expected.norm()).item()


def wordy_pairs(lengths):
    return [
        Pair(prompt=f"Say {n}", chosen="7" * size, rejected="83" * (size // 2))
        for n, size in enumerate(lengths)
    ]


@pytest.mark.parametrize("settings", [QUICK, AUTOMATIC], ids=["recomputed", "replayed"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.002), ("fp16", 0.02), ("bf16", 0.05)])
def test_training_follows_the_cpu(
    architecture, precision, tolerance, settings, tiny_model, random_adapter, load, pairs, tmp_path
):
    base = tiny_model(architecture)
    blue = random_adapter(base)
    on_cpu = train(load(base), pairs, tmp_path / "cpu", settings, blue=blue)
    on_gpu = train(
        load(base, device="cuda", precision=precision), pairs, tmp_path / "gpu", settings, blue=blue
    )
    assert [step.loss for step in on_gpu.steps] == pytest.approx(
        [step.loss for step in on_cpu.steps], rel=tolerance
    )


# A budget of 128 replays one recording several times in a step, and 8,192 takes the step as one long row.
@pytest.mark.parametrize("budget", [20, 128, 8192])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.02)])
def test_gradients_equal_the_cpus(
    architecture, budget, precision, tolerance, tiny_model, random_adapter, gradients, pairs
):
    base = tiny_model(architecture)
    adapter, pairs = random_adapter(base), pairs + wordy_pairs([400] if budget > 128 else [])
    _, expected = gradients(base, adapter, pairs)
    where = {"device": "cuda", "precision": precision}
    _, found = gradients(base, adapter, pairs, where, micro_batch_tokens=budget)
    assert relative_error(found.values(), expected.values()) < tolerance


@pytest.mark.parametrize("past", [0, 5, 3000])
@pytest.mark.parametrize("window", [None, 9])
def test_tree_attention_in_half_precision_equals_the_cpus(past, window):
    draw = random.Random(0)
    tree = PrefixTree.of([tuple(draw.choices((0, 1), k=draw.randint(1, 90))) for _ in range(40)])
    torch.manual_seed(0)
    nodes = len(tree.tokens)
    given = [torch.randn(4, nodes, 16), *torch.randn(2, 2, past + nodes, 16)]
    slope = torch.randn(nodes, 4, 16)

    def attended(device, dtype):
        inputs = [tensor.to(device, dtype).requires_grad_() for tensor in given]
        output = TreeLayout(tree, torch.device(device), past).attend(Layer(0, 0.4, window, None), *inputs)
        return output, *torch.autograd.grad(output, inputs, slope.to(output))

    for found, expected in zip(attended("cuda", torch.float16), attended("cpu", torch.float64), strict=True):
        assert relative_error([found], [expected]) < 3e-3


@pytest.mark.parametrize("name", ["llama", "qwen2"])
def test_replayed_rows_of_changing_shape_give_the_gradients_of_plain_passes(
    name, tiny_model, random_adapter, load, monkeypatch
):
    model = load(tiny_model(name), device="cuda", precision="fp16")
    start_green(model, QUICK, random_adapter(tiny_model(name)), seed=0)
    trained = [parameter for parameter in model.network.parameters() if parameter.requires_grad]
    plain, replayed = Scorer(model, 700), Scorer(model, 700)
    replayed.replays = replay.Replays(model)
    lengths, record = [], replay._Recording
    monkeypatch.setattr(replay, "_Recording", lambda *given: lengths.append(given[1].nodes) or record(*given))
    monkeypatch.setattr(replay, "_PADDING_WORTH_A_RECORDING", 600)
    monkeypatch.setattr(replay, "_ROWS_BEFORE_RECORDING_AGAIN", 1)
    # Growing, borrowing, a recording of its own, the long one again, many branches, too long, and after.
    for row in ([20], [220], [20], [30], [200], [24], [6] * 12, [500], [20], [20]):
        examples, _ = encode_pairs(wordy_pairs(row), model.chat, 1024)
        torch.full((2**24,), torch.nan, device="cuda")  # Unwritten memory must not reach a gradient.
        found, expected = (torch.autograd.grad(score(examples).sum(), trained) for score in (replayed, plain))
        assert relative_error(found, expected) < 5e-3
    assert lengths == [128, 512, 128, 512, 128]


def test_resumed_run_follows_an_unbroken_one(tiny_model, load, pairs, tmp_path, monkeypatch):
    model = load(tiny_model(), device="cuda", precision="fp32")
    settings = AUTOMATIC.model_copy(update={"checkpoint_seconds": 0})
    train(model, pairs, tmp_path / "unbroken", settings)
    update, updates = Stepper.update, []

    def interrupted(self, rate):
        updates.append(rate)
        if len(updates) == 3:
            raise KeyboardInterrupt
        update(self, rate)

    monkeypatch.setattr(Stepper, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(model, pairs, tmp_path / "resumed", settings)
    train(model, pairs, tmp_path / "resumed", settings)
    assert len(updates) == 5
    assert_close(
        *(load_file(tmp_path / name / WEIGHTS) for name in ("unbroken", "resumed")), rtol=0, atol=2e-4
    )


@pytest.mark.parametrize("budget", [None, 8192])
def test_a_crowded_gpu_gives_the_same_losses(budget, tiny_model, load, tmp_path, capsys):
    """The automatic budget fits at once. One that is too large is lowered."""
    model = load(tiny_model(intermediate_size=8192, num_hidden_layers=24), device="cuda", precision="fp16")
    pairs, settings = wordy_pairs([240] * 8), TrainSettings(micro_batch_tokens=budget)
    roomy = train(model, pairs, tmp_path / "roomy", settings)
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + 2 * 2**30
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        crowded = train(model, pairs, tmp_path / "crowded", settings)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert ("Out of memory" in capsys.readouterr().err) == (budget is not None)
    assert [step.loss for step in crowded.steps] == pytest.approx(
        [step.loss for step in roomy.steps], rel=0.02
    )


def test_answers_equal_the_cpus(architecture, tiny_model, random_adapter, load, pairs, monkeypatch):
    monkeypatch.setattr(decoders, "_RECORDED_STEPS", 5)
    base = tiny_model(architecture)
    adapter = random_adapter(base)

    def answers(**where):
        model = load(base, **where)
        model.use(adapter)
        model.chat.stops = list(range(1, 320, 13))  # Rows then end at many different steps.
        return generate(model, pairs, DecodingSettings(max_new_tokens=14))

    on_cpu, on_gpu = answers(), answers(device="cuda", precision="fp32")
    for expected, found, in_half in zip(
        on_cpu, on_gpu, answers(device="cuda", precision="fp16"), strict=True
    ):
        assert found.text == expected.text
        assert found.token_logprobs == pytest.approx(expected.token_logprobs, abs=2e-4)
        # After its first token, a near tie may lead half precision elsewhere.
        assert in_half.token_logprobs[0] == pytest.approx(expected.token_logprobs[0], abs=0.02)


def test_decoding_in_half_precision_tells_large_scores_apart():
    torch.manual_seed(0)
    with torch.device("cuda"):
        query, states = (torch.randn(4, 3, 16) + 8).bfloat16(), torch.randn(2, 2, 3, 9, 16).bfloat16()
        states[0] = states[0] / 8 + 8  # Keys with a large common part, as a key bias gives.
        cache = DecodeCache(0, [8] * 3, 1, torch.device("cuda"))
        cache.store_prompts(0, torch.arange(24) // 8, torch.arange(24) % 8, states[:, :, :, :8].flatten(2, 3))
    found = cache.attend(Layer(0, 0.25, None, None), query, *states[:, :, :, 8])
    key, value = states.repeat_interleave(2, dim=1).double()
    expected = (query.double()[:, :, None] @ key.mT * 0.25).softmax(-1) @ value
    assert_close(found.double(), expected[:, :, 0].transpose(0, 1), atol=0.02, rtol=0)


def test_a_7b_awq_model_trains_within_24_gb():
    command = [sys.executable, "-m", "benchmarks.gpu", "--alone", "--pairs=16", "--gigabytes=23"]
    figures = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]).splitlines()[-1])
    assert 14 < figures["peak_gb"] <= 23
