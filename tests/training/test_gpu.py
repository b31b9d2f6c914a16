import json
import subprocess
import sys
from pathlib import Path

import pytest

from verdigris.core.settings.models import DecodingSettings, TrainSettings
from verdigris.inference.generation import generate
from verdigris.training.trainer import train

pytestmark = pytest.mark.gpu
QUICK = TrainSettings(rank=4, alpha=8, learning_rate=2e-3, batch_size=4, micro_batch_tokens=60)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.002), ("fp16", 0.02), ("bf16", 0.05)])
def test_training_follows_the_cpu(
    architecture, precision, tolerance, tiny_model, random_adapter, load, pairs, tmp_path
):
    base = tiny_model(architecture)
    blue = random_adapter(base)
    on_cpu = train(load(base), pairs, tmp_path / "cpu", QUICK, blue=blue)
    on_gpu = train(load(base, device="cuda", precision=precision), pairs, tmp_path / "gpu", QUICK, blue=blue)
    assert [step.loss for step in on_gpu.steps] == pytest.approx(
        [step.loss for step in on_cpu.steps], rel=tolerance
    )


def test_answers_equal_the_cpus(architecture, tiny_model, load, pairs):
    base, settings = tiny_model(architecture), DecodingSettings(max_new_tokens=8)
    on_cpu = generate(load(base), pairs, settings)
    on_gpu = generate(load(base, device="cuda", precision="fp32"), pairs, settings)
    assert [reply.text for reply in on_gpu] == [reply.text for reply in on_cpu]


def test_a_7b_awq_model_trains_within_24_gb():
    command = [sys.executable, "-m", "benchmarks.gpu", "--alone", "--pairs=16"]
    figures = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]).splitlines()[-1])
    assert 14 < figures["peak_gb"] <= 23
