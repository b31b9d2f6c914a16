from importlib.resources import files

import pytest

from verdigris.core.errors import InputError
from verdigris.core.settings.loading import load_settings


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return load_settings(tmp_path / "s.yaml", overrides)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "seed: 1\ntrain:\n  learning_rat: 1",
            'line 3: train: unknown key "learning_rat". Did you mean "learning_rate"',
        ),
        ("Train: {}", 'line 1: unknown key "Train". Did you mean "train"'),
        ("suites:\n- source: a\n- source: b\n  colect: 3", 'line 4: suites.1: unknown key "colect"'),
        ("train:\n  epochs: 0", "line 2: train.epochs: Input should be greater than or equal to 1"),
        ("train:\n  beta: .nan", "line 2: train.beta"),
        ("logs:\n  paths: a.jsonl", "line 2: logs.paths: expected a list"),
        ("train: {epochs: 1}\ntrain: {rank: 2}", 'line 2: "train" appears twice'),
        ("fields:\n  law: {w_e: 0.9}", "add up to 1.6"),
        ("fields:\n  ours: {penalty: 2}", "fields.ours.w_e: Field required"),
        ("train:\n\tepochs: 1", "line 2: not valid YAML"),
        ("a: !!python/name:os.system", "not valid YAML"),
        ("- a", 'expected "key: value"'),
    ],
)
def test_errors_name_the_line_and_the_cause(load, text, message):
    with pytest.raises(InputError) as error:
        load(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("override", "opening"),
    [
        ("train.epochs=0", "--set: train.epochs: Input should be greater"),
        ("train={epochs: 0}", "--set: train.epochs: Input should be greater"),
        ("seed=x", "--set: seed: Input should be a valid integer"),
        ("train.\u00b2=1", "--set: train: unknown key"),
        pytest.param("seed=" + "[" * 600, "--set seed=[[[", id="nested"),
    ],
)
def test_a_bad_override_is_not_blamed_on_the_file(load, override, opening):
    with pytest.raises(InputError) as error:
        load("train:\n  epochs: 2", override)
    assert str(error.value).startswith(opening)


def test_a_bad_file_is_not_blamed_on_an_override(load):
    with pytest.raises(InputError, match=r"s\.yaml, line 2: train\.epochs"):
        load("train:\n  epochs: 0", "train.rank=4")


def test_files_as_people_save_them(load):
    settings = load("\ufeffgate:\r\ntrain:\r\n  learning_rate: 1e-4\r\n", "train.epochs=5", "gate.alpha=0.01")
    assert (settings.train.learning_rate, settings.train.epochs, settings.gate.alpha) == (1e-4, 5, 0.01)


def test_a_field_can_be_changed_in_part(load):
    fields = load("fields:\n  Software Engineering: {penalty: 4}").fields
    assert (fields["software_engineering"].delta, fields["software_engineering"].w_e) == (0.0125, 0.55)
    assert fields["law"].delta == 0.01


@pytest.mark.parametrize("name", ["demo.yaml", "qwen2.5-7b-awq.yaml"])
def test_shipped_settings_load(name):
    assert load_settings(files("verdigris.configs") / name).suites
