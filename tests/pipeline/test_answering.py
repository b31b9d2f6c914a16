from verdigris.core.records import Pair, Task
from verdigris.core.settings.loading import load_settings
from verdigris.core.settings.models import TrainSettings
from verdigris.pipeline.answering import local_asker
from verdigris.training.trainer import train


def test_an_adapter_is_evaluated_on_its_own_base_if_none_is_named(
    tiny_model, load, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("verdigris.inference.checkpoint._download")
    train(
        load(tiny_model()), [Pair(prompt="Hi", chosen="yes", rejected="no")], tmp_path / "a", TrainSettings()
    )
    ask = local_asker(load_settings(None, ["decoding.max_new_tokens=1"]), tmp_path / "a")
    assert len(ask([Task(id="1", prompt="Hi")])[0].token_logprobs) == 1
    assert f"Loading {tiny_model()}" in capsys.readouterr().err
