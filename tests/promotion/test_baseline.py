import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from verdigris.core.errors import InputError
from verdigris.core.records import ItemResult
from verdigris.promotion.baseline import BaselineKey, freeze_baseline, load_baseline

KEY = BaselineKey(model="m1", suite="s1", checker="c1", decoding="greedy")


def results(confidence=0.5):
    return [
        ItemResult(id=name, correct=True, confidence=confidence, contradiction=False, adversarial=False)
        for name in "abc"
    ]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baselines" / "blue.jsonl"


def test_a_baseline_is_plain_per_item_results(path):
    assert load_baseline(path, KEY) is None
    freeze_baseline(path, KEY, results())
    assert load_baseline(path, KEY) == results()
    assert [json.loads(line)["id"] for line in path.read_text().splitlines()] == ["a", "b", "c"]


def test_it_is_never_overwritten(path):
    freeze_baseline(path, KEY, results())
    freeze_baseline(path, KEY, results())
    with pytest.raises(InputError, match="already frozen"):
        freeze_baseline(path, KEY, results(0.9))
    assert load_baseline(path, KEY) == results()


@pytest.mark.parametrize("part", BaselineKey.model_fields)
def test_a_mismatch_names_only_what_changed(path, part):
    freeze_baseline(path, KEY, results())
    other = KEY.model_copy(update={part: "new"})
    expected = rf"frozen: {part} \(was {getattr(KEY, part)}, now new\)\."
    with pytest.raises(InputError, match=expected):
        load_baseline(path, other)
    with pytest.raises(InputError, match=expected):
        freeze_baseline(path, other, results())


def test_an_edit_is_found(path):
    freeze_baseline(path, KEY, results())
    path.write_text(path.read_text().replace("true", "false", 1))
    with pytest.raises(InputError, match="edited"):
        load_baseline(path, KEY)


def test_someone_elses_file_is_left_alone(tmp_path):
    (path := tmp_path / "notes.jsonl").write_text("mine")
    with pytest.raises(InputError, match="no frozen baseline"):
        freeze_baseline(path, KEY, results())
    assert path.read_text() == "mine"
    with pytest.raises(InputError, match="cannot write there"):
        freeze_baseline(path / "blue.jsonl", KEY, results())


@pytest.mark.parametrize("name", ["blue.jsonl.seal.json", "blue.jsonl"])
def test_a_crash_before_either_file_appears_wedges_nothing(path, monkeypatch, name):
    replace = Path.replace

    def crash(source, target):
        if target == path.with_name(name):
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crash)
        freeze_baseline(path, KEY, results())
    later = KEY.model_copy(update={"suite": "s2"})
    assert load_baseline(path, later) is None
    freeze_baseline(path, later, results(0.9))
    assert load_baseline(path, later) == results(0.9)


def test_one_of_several_writers_wins(path):
    with ThreadPoolExecutor(4) as pool:
        writes = {n / 10: pool.submit(freeze_baseline, path, KEY, results(n / 10)) for n in range(4)}
    [winner] = [confidence for confidence, write in writes.items() if write.exception() is None]
    assert load_baseline(path, KEY) == results(winner)
