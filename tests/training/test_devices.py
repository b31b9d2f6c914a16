"""Several processes must give the gradients of one. Run as a script, this file is one of those processes."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from verdigris.core.records import Pair
from verdigris.core.settings.models import ModelSettings, TrainSettings
from verdigris.inference.adapter_files import WEIGHTS
from verdigris.inference.checkpoint import find_checkpoint
from verdigris.training.devices import load_for_training
from verdigris.training.resume import whole
from verdigris.training.stepper import Stepper
from verdigris.training.trainer import train

# Batches of 5, 5 and 1: the processes get unequal shares, and in the last step one gets none.
PAIRS = [
    Pair(prompt=f"Say {n}" + "!" * n, chosen=f"It is {n}", rejected="No" * (n + 1), weight=1 + n * n)
    for n in range(11)
]
SETTINGS = TrainSettings(
    batch_size=5, epochs=1, learning_rate=1e-3, micro_batch_tokens=40, checkpoint_seconds=0
)


def train_and_record(base, blue, out, precision="fp32"):
    """Each step's gradients, in a run that is interrupted once and resumed."""
    recorded, update, stops = [], Stepper.update, [1]

    def recording(stepper, rate):
        if len(recorded) in stops:
            stops.clear()
            raise KeyboardInterrupt
        recorded.append(whole({name: value.grad for name, value in stepper.parameters.items()}))
        update(stepper, rate)

    def run():
        model = load_for_training(
            find_checkpoint(str(base)), ModelSettings(device="cpu", precision=precision)
        )
        train(model, PAIRS, out, SETTINGS, blue=blue)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stepper, "update", recording)
        with pytest.raises(KeyboardInterrupt):
            run()
        run()
    return recorded


@pytest.mark.parametrize("plan", ["ddp", "fsdp"])
def test_two_processes_give_the_gradients_of_one(plan, tiny_model, random_adapter, tmp_path, monkeypatch):
    base = tiny_model()
    blue = random_adapter(base)
    monkeypatch.setenv("VERDIGRIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # The same two CPU processes on any machine.
    config = files("verdigris.configs") / "accelerate" / f"{plan}.yaml"
    launch = ["-m", "verdigris.training.one_machine", f"--config_file={config}"]
    subprocess.run([sys.executable, *launch, __file__, base, blue, tmp_path], check=True, timeout=300)
    expected = {"count": 2, "sharded": plan == "fsdp", "listening": [["127.0.0.1"]] * 2}
    assert json.loads((tmp_path / "processes.json").read_text()) == expected

    monkeypatch.setenv("VERDIGRIS_CACHE", str(tmp_path / "other cache"))
    alone = train_and_record(base, blue, tmp_path / "one")
    assert len(alone) == 3
    assert_close(torch.load(tmp_path / "gradients.pt"), alone, rtol=2e-3, atol=2e-5)
    assert_close(*(load_file(tmp_path / name / WEIGHTS) for name in ("one", "two")), rtol=0, atol=2e-4)


if __name__ == "__main__":
    base, blue, folder = map(Path, sys.argv[1:])
    kinds, backward = set(), Stepper.backward
    Stepper.backward = lambda self, *given: (
        kinds.update(map(type, self.parameters.values())) or backward(self, *given)
    )
    gradients = train_and_record(base, blue, folder / "two")
    train_and_record(base, blue, folder / "half", precision="fp16")
    listening = [
        sorted({each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN})
        for process in (psutil.Process(), psutil.Process().parent())
    ]
    torch.distributed.barrier()
    if torch.distributed.get_rank() == 0:
        torch.save(gradients, folder / "gradients.pt")
        found = {"count": torch.distributed.get_world_size(), "sharded": torch.nn.Parameter not in kinds}
        (folder / "processes.json").write_text(json.dumps(found | {"listening": listening}))
