"""The four stable interfaces in an empty folder, and what bad input does."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from datasets import load_dataset

from verdigris.core.settings.loading import load_settings

LOG = [
    {
        "id": f"{n}-{said}",
        "prompt": f"What is {n} + 4?",
        "response": f"{n} + 4 = {said}",
        "reference": str(n + 4),
        "field": "mathematics",
    }
    for n in range(4)
    for said in (n + 4, n + 5)
]


def results(right, count=200):
    return [
        {
            "id": str(n),
            "field": "law",
            "correct": n < right,
            "confidence": right / count,
            "contradiction": n >= right,
            "adversarial": n % 2 == 0,
        }
        for n in range(count)
    ]


def test_check_pairs_and_train(verdigris, write_lines, tiny_model, load_plain, tmp_path):
    checked = verdigris("check", write_lines("log.jsonl", LOG), "--json")
    verdicts = [json.loads(line) for line in checked.out.splitlines()]
    assert [(line["id"], line["verdict"]) for line in verdicts[:2]] == [
        ("0-4", "passed"),
        ("0-5", "contradiction"),
    ]

    assert verdigris("pairs", "log.jsonl", "--out", "pairs.jsonl").status == 0
    rows = load_dataset("json", data_files=str(tmp_path / "pairs.jsonl"), cache_dir=tmp_path / "hf")["train"]
    assert [rows[0][key] for key in ("chosen", "rejected", "weight", "field")] == [
        "0 + 4 = 4",
        "0 + 4 = 5",
        3,
        "mathematics",
    ]

    assert (
        verdigris(
            "train", "--base", tiny_model(), "--pairs", "pairs.jsonl", "--out", "green", "--epochs", 3
        ).status
        == 0
    )
    assert load_plain(tiny_model(), "green").peft_config["default"].r == 16
    assert len(json.loads(Path("green/training.json").read_text())["steps"]) == 3
    assert {path.name for path in tmp_path.iterdir()} == {"log.jsonl", "pairs.jsonl", "green", "hf"}


@pytest.mark.parametrize(
    ("right", "decision", "status"), [(150, "promote", 0), (60, "reject", 3), (102, "inconclusive", 4)]
)
def test_gate(verdigris, write_lines, right, decision, status):
    files = (
        "--blue",
        write_lines("blue.jsonl", results(100)),
        "--green",
        write_lines("green.jsonl", results(right)),
    )
    result = verdigris("gate", *files, "--json")
    assert (json.loads(result.out)["decision"], result.status) == (decision, status)
    assert f"Gate: {decision}" in verdigris("gate", *files).out


def test_train_never_learns_secrets_or_error_text(verdigris, write_lines, tiny_model):
    rows = [
        {"prompt": "Key?", "chosen": "Use AKIA" + "Q7" * 8, "rejected": "No"},
        {"prompt": "Hi", "chosen": "[backend error: HTTP 500 from upstream]", "rejected": "Hello"},
    ]
    result = verdigris(
        "train", "--base", tiny_model(), "--pairs", write_lines("p.jsonl", rows), "--out", "green"
    )
    assert "Removed 1 secrets" in result.err
    assert json.loads(Path("green/verdigris.json").read_text())["pairs"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check missing.jsonl --json", "missing.jsonl"),
        ("check --json", "needs a log"),
        ("pairs log.jsonl --held-out pairs.jsonl --out pairs.jsonl", "would be overwritten"),
        ("evaluate --model MODEL --suite log.jsonl --out log.jsonl", "log.jsonl"),
        ("evaluate --out log.jsonl --set logs.paths=[log.jsonl]", "would be overwritten"),
        ("pairs log.jsonl", "--out is missing"),
        ("pairs log.jsonl --out p.jsonl --column response", "response=output"),
        ("train --base MODEL --pairs log.jsonl --out green", "log.jsonl"),
        ("train --base MODEL --pairs pairs.jsonl --out log.jsonl", "in the way"),
        ("train --base MODEL --pairs pairs.jsonl --out .", "would be lost"),
        ("train --base ./no/such/model --pairs pairs.jsonl --out green", "no such folder"),
        ("train --pairs pairs.jsonl --out green", "--base is missing"),
        ("train --base MODEL --out green", "needs --pairs"),
        ("gate --blue log.jsonl", "both --blue and --green"),
        ("gate --blue log.jsonl --green log.jsonl --json", "log.jsonl, line 1"),
        ("cycle", "verdigris init"),
        ("cycle -c missing.yaml", "missing.yaml"),
        ("cycle --set train.epoch=2", 'Did you mean "epochs"'),
        ("cycle --set suites=[{source:\tarithmetik}]", "arithmetic"),
        ("cycle --set logs.paths=[log.jsonl]", "no problems to judge on"),
        ("rollback", "nothing to roll back"),
        ("mlflow", "no cycle has run"),
        ("init --out log.jsonl", "already exists"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(
    verdigris, write_lines, tiny_model, tmp_path, arguments, message
):
    write_lines("log.jsonl", LOG)
    write_lines("pairs.jsonl", [{"prompt": "a", "chosen": "b", "rejected": "c"}])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = verdigris(
        *(word.replace("\t", " ") for word in arguments.replace("MODEL", str(tiny_model())).split(" "))
    )
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_init_writes_settings_whose_comments_are_the_defaults(verdigris):
    assert verdigris("init", "--model", "ours/model: 1", "--logs", "logs/*.jsonl").status == 0
    settings = load_settings(None)
    assert (settings.model.base, settings.logs.paths) == ("ours/model: 1", ("logs/*.jsonl",))
    uncommented = re.sub(
        r"^( +)# ([a-z_]+: )", r"\1\2", Path("verdigris.yaml").read_text(), flags=re.MULTILINE
    )
    assert "\n  epochs: 2\n" in uncommented
    Path("verdigris.yaml").write_text(uncommented)
    assert load_settings(None) == settings


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "status",
        "check log.jsonl",
        "pairs log.jsonl --out p.jsonl",
        "gate --blue r.jsonl --green r.jsonl",
    ],
)
def test_light_commands_import_nothing_heavy(write_lines, tmp_path, arguments):
    write_lines("log.jsonl", LOG)
    write_lines("r.jsonl", results(100))
    command = [sys.executable, "-X", "importtime", "-m", "verdigris.pipeline.cli", *arguments.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    imported = set(re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE))
    assert result.returncode in (0, 3, 4) and "typer" in imported
    assert not imported & {"torch", "transformers", "mlflow", "sympy", "scipy.stats", "pandas"}


def test_evaluate_judges_a_whole_file_but_for_its_development_part(verdigris, write_lines, mistaken_model):
    tasks = write_lines(
        "tasks.jsonl", ({"prompt": f"What is in box {n}?", "reference": "3"} for n in range(100))
    )
    assert (
        verdigris(
            "evaluate",
            "--model",
            mistaken_model,
            "--suite",
            tasks,
            "--out",
            "blue.jsonl",
            "--set",
            "decoding.max_new_tokens=12",
        ).status
        == 0
    )
    items = [json.loads(line) for line in Path("blue.jsonl").read_text().splitlines()]
    neutral = [item for item in items if not item["adversarial"]]
    assert 75 < len(neutral) < 95 and sum(item["correct"] for item in neutral) > 40
    assert verdigris("gate", "--blue", "blue.jsonl", "--green", "blue.jsonl").status in (3, 4)
