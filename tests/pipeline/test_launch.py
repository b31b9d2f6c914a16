import pytest

from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.settings.root import Settings
from verdigris.pipeline.launch import launch_training


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return lambda: launch_training(
        Settings(train={"processes": 2}), "base", "absent.jsonl", tmp_path / "a", None
    )


def test_bad_input_that_a_process_finds_is_bad_input(launch, capfd):
    with pytest.raises(InputError):
        launch()
    assert "error: absent.jsonl" in capfd.readouterr().err


def test_a_process_that_is_killed_is_a_failure(launch, tmp_path, monkeypatch, capfd):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\nif 'LOCAL_RANK' in os.environ:\n    os.kill(os.getpid(), 9)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(VerdigrisError) as failure:
        launch()
    assert failure.value.exit_status == 1
    assert "SIGKILL" in capfd.readouterr().err
