import subprocess
import sys

import pytest
import torch

from verdigris.core.errors import InputError
from verdigris.core.settings.models import ModelSettings
from verdigris.inference import precision

WITHOUT_A_DRIVER = """
import sys
from verdigris.inference import precision
precision._has_gpu_driver = lambda: False
print(precision.resolved_precision(precision.ModelSettings()), "torch" in sys.modules)
"""


def test_a_machine_with_no_driver_is_known_without_torch():
    assert (
        subprocess.check_output([sys.executable, "-c", WITHOUT_A_DRIVER]).strip() == b"float32 on cpu False"
    )


def test_no_gpu_that_torch_sees_is_passed_over():
    assert precision.choose_device(ModelSettings()).type == ("cuda" if torch.cuda.is_available() else "cpu")


def test_more_processes_than_gpus_is_bad_input(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(InputError, match="each needs a GPU"):
        precision.choose_device(ModelSettings(device="cuda"))
