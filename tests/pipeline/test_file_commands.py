import io
import json
import re
import shutil
import sys

import pytest

from verdigris.core.errors import InputError
from verdigris.core.settings.checks import CheckSettings
from verdigris.core.settings.pairs import LogSettings, PairSettings
from verdigris.data.checks.checker import Checker
from verdigris.pipeline.file_commands import check_logs, make_pairs

SUM = {"prompt": "What is 7 + 8?", "reference": "15", "field": "mathematics"}
LOG = [
    SUM | {"id": "right", "response": "7 + 8 = 15"},
    SUM | {"id": "[red]wrong\x1b[2J é", "response": "7 + 8 = 16"},
    {"id": "chat", "prompt": "Hello", "response": "Hi"},
    {"id": "broken"},
]
TASTE = {"prompt": "Name my cat.", "chosen": "Biscuit", "rejected": "Cat"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for name, records in {"in/a.jsonl": LOG, "in/b.jsonl": [TASTE, TASTE], "empty.jsonl": []}.items():
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))


def check(*paths, as_json):
    with Checker(CheckSettings()) as checker:
        check_logs(paths, as_json=as_json, checker=checker, log_settings=LogSettings())


def pairs(*paths, out, columns=None, files=()):
    with Checker(CheckSettings()) as checker:
        settings = {
            "log_settings": LogSettings(columns=columns or {}),
            "pair_settings": PairSettings(files=files),
        }
        return make_pairs(paths, out, checker=checker, **settings)


def test_standard_output_holds_one_verdict_per_record_and_nothing_else(capsys):
    check("in/a.jsonl", as_json=True)
    printed = capsys.readouterr()
    lines = [json.loads(line) for line in printed.out.splitlines()]
    assert [(line["id"], line["verdict"]) for line in lines] == [
        ("right", "passed"),
        (LOG[1]["id"], "contradiction"),
        ("chat", "unknown"),
    ]
    assert lines[1].keys() >= {"kind", "severity", "evidence"}
    assert 'in/a.jsonl, line 4: no "prompt" key' in printed.err


def test_the_summary_shows_text_as_text_even_on_an_ascii_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True))
    check(shutil.copy("in/a.jsonl", "[red]\x1b[2J é"), as_json=False)
    printed = sys.stdout.buffer.getvalue().decode()
    assert "[red] [2J ?, line 2" in printed
    assert "\x1b[2J" not in printed
    assert "1 passed, 1 contradiction, 1 unknown" in printed


def test_logs_and_pair_files_are_told_apart_by_content(tmp_path, capsys):
    report = pairs("in", out=tmp_path / "pairs.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "pairs.jsonl").read_text().splitlines()]
    assert [(row["chosen"], row["rejected"], row["weight"], row["field"]) for row in rows] == [
        ("7 + 8 = 15", "7 + 8 = 16", 3, "mathematics"),
        ("Biscuit", "Cat", 1.5, "general"),
    ]
    printed = capsys.readouterr()
    assert printed.out == ""
    assert all(text in printed.err for text in ("2 kept, 1 dropped", "in/b.jsonl, line 2", "Set aside 1"))
    assert pairs("in/a.jsonl", out=tmp_path / "again.jsonl", files=("in/b.jsonl",)) == report


def test_a_few_dropped_pairs_are_shown_for_each_reason(tmp_path, capsys):
    records = [*[TASTE | {"rejected": "Biscuit"}] * 30, TASTE | {"rejected": ""}, TASTE]
    (tmp_path / "many.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    pairs("many.jsonl", out=tmp_path / "pairs.jsonl")
    assert re.findall(r"many\.jsonl, line (\d+)", capsys.readouterr().err) == ["1", "2", "3", "31"]


def test_its_output_passes_through_unchanged(tmp_path):
    pairs("in", out=tmp_path / "first.jsonl")
    pairs("first.jsonl", out=tmp_path / "second.jsonl")
    assert (tmp_path / "second.jsonl").read_text() == (tmp_path / "first.jsonl").read_text()


def test_a_mapping_may_apply_to_either_kind_of_file_but_must_apply_to_one(tmp_path):
    (tmp_path / "own.csv").write_text("prompt,good,bad\nName my dog.,Rex,Dog\n")
    columns = {"chosen": "good", "rejected": "bad"}
    assert pairs("in/a.jsonl", "own.csv", out=tmp_path / "pairs.jsonl", columns=columns).kept == 2
    with pytest.raises(InputError, match='no record has "gold"'):
        pairs("in", out=tmp_path / "never.jsonl", columns={"reference": "gold"})
    assert not (tmp_path / "never.jsonl").exists()


@pytest.mark.parametrize("out", ["in/a.jsonl", "in/../in/b.jsonl", "link.jsonl", "in"])
def test_an_input_is_never_overwritten(tmp_path, out):
    (tmp_path / "link.jsonl").symlink_to("in/a.jsonl")
    before = {path: path.read_text() for path in (tmp_path / "in").iterdir()}
    with pytest.raises(InputError, match="--out"):
        pairs("in", out=tmp_path / out)
    assert {path: path.read_text() for path in (tmp_path / "in").iterdir()} == before


def test_an_empty_input_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no records"):
        check("empty.jsonl", as_json=True)
    with pytest.raises(InputError, match="no records"):
        pairs("empty.jsonl", out=tmp_path / "pairs.jsonl")
    assert not (tmp_path / "pairs.jsonl").exists()
