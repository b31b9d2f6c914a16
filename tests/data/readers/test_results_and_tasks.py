import gzip
import json

import huggingface_hub.constants
import pyarrow
import pyarrow.parquet
import pytest

from verdigris.core.errors import InputError
from verdigris.core.files import write_records
from verdigris.core.records import ItemResult, Task
from verdigris.data.readers.results import read_both_results
from verdigris.data.readers.task_files import read_tasks

ITEM = {
    "id": "q1",
    "field": "law",
    "correct": True,
    "confidence": 0.8,
    "contradiction": False,
    "adversarial": True,
}
WORD_PROBLEM = {
    "question": "A crate holds 600 eggs. How many do 2 hold?",
    "answer": "600*2 = <<600*2=1200>>1200\n#### 1,200",
}


def write(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_results(path):
    return read_both_results(path, path)[0]


def test_results_come_back_whole(tmp_path):
    written = [
        ItemResult(**ITEM, problem="p", asking="true_claim", severity=0.5, response=" 15\n", evidence="e")
    ]
    write_records(tmp_path / "blue.jsonl", written)
    assert read_results(tmp_path / "blue.jsonl") == written


def test_results_typed_into_a_spreadsheet(tmp_path):
    (tmp_path / "blue.csv").write_text(
        "ID;Field;Correct;Confidence;Contradiction;Adversarial\nq1;Law;TRUE ;0.8;no;1\n"
    )
    assert read_results(tmp_path / "blue.csv") == [ItemResult(**ITEM)]


def test_in_a_baseline_file_a_failed_call_counts_as_wrong(tmp_path):
    answered = {"prompt": "p", "correct": True, "u_score": 0.6, "confidence": 0.9}
    per_query = [
        answered | {"id": 1, "contradictions": 0},
        answered | {"id": 2, "contradictions": ["loop"], "is_adversarial": True},
        {"id": 3, "error": "timeout"},
    ]
    found = read_results(write(tmp_path / "baseline.json", {"label": "blue", "per_query": per_query}))
    assert [(item.id, item.correct, item.contradiction, item.adversarial) for item in found] == [
        ("1", True, False, False),
        ("2", True, True, True),
        ("3", False, True, False),
    ]


def test_a_failed_call_learns_its_item_from_the_other_file(tmp_path):
    second = {"id": "q2"}
    blue = write(tmp_path / "blue.jsonl", ITEM, second | {"error": "timeout"})
    green = write(tmp_path / "green.jsonl", {"id": "q1", "error": "timeout"}, ITEM | second)
    assert [
        [(item.correct, item.adversarial, item.field) for item in side]
        for side in read_both_results(blue, green)
    ] == [
        [(True, True, "law"), (False, True, "law")],
        [(False, True, "law"), (True, True, "law")],
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "q1"}, r'id "q1" was already used at .*line 1'),
        ({"confidence": 80}, "Write a number from 0 to 1"),
        ({"confidence": float("nan")}, 'no "confidence" value'),
        ({"correct": "perhaps"}, "\"correct\" is 'perhaps'"),
        ({"adversarial": None}, 'no "adversarial" value'),
        ({"field": "lore"}, 'unknown field "lore"'),
    ],
)
def test_one_bad_result_is_an_error(tmp_path, change, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_results(write(tmp_path / "blue.jsonl", ITEM, ITEM | {"id": "q2"} | change))


def test_empty_files_are_errors(tmp_path):
    with pytest.raises(InputError, match="no results"):
        read_results(write(tmp_path / "blue.jsonl"))
    with pytest.raises(InputError, match="no tasks"):
        read_tasks(str(tmp_path))


def test_a_gsm8k_problem_is_the_same_in_every_file(tmp_path):
    [task] = read_tasks(str(write(tmp_path / "train.jsonl", WORD_PROBLEM)))
    assert (task.prompt, task.reference, task.field) == (WORD_PROBLEM["question"], "1200", "mathematics")
    other = {"prompt": " a crate holds 600 eggs.  How many do 2 hold?"}, {"prompt": "How many do 3 hold?"}
    same, different = read_tasks(str(write(tmp_path / "own.jsonl", *other)), field="education")
    assert task.problem == same.problem != different.problem
    assert same.field == "education"
    accents = read_tasks(
        str(write(tmp_path / "own.jsonl", {"prompt": "Zo\u00eb?"}, {"prompt": "Zoe\u0308?"}))
    )
    assert accents[0].problem == accents[1].problem


def test_humaneval_tests_tell_right_from_wrong_and_bring_their_helpers(tmp_path):
    record = {
        "task_id": "Own/0",
        "prompt": 'def wrap(s):\n    return f"<{s}>"\n\n\ndef unwrap(s):\n    """Undo wrap."""\n',
        "entry_point": "unwrap",
        "canonical_solution": "    return s[1:-1]\n",
        "test": "def check(candidate):\n    assert candidate(wrap('a')) == 'a'\n",
    }
    (tmp_path / "code.jsonl.gz").write_bytes(gzip.compress(json.dumps(record).encode()))
    [task] = read_tasks(str(tmp_path))
    assert (task.id, task.field) == ("Own/0", "software_engineering")
    assert record["prompt"] in task.prompt
    assert "s[1:-1]" not in task.model_dump_json()
    exec("def unwrap(s): return s[1:-1]\n" + task.tests[0], {})
    with pytest.raises(AssertionError):
        exec("def unwrap(s): return s\n" + task.tests[0], {})


def test_query_files(tmp_path):
    queries = [
        {"id": "a", "prompt": "Sort a list.", "baseline": 0.6, "expected_contradiction": False},
        {"id": "b", "type": "complexity", "prompt": "Sort in O(1).", "expected_contradiction": True},
    ]
    found = read_tasks(str(write(tmp_path / "q.json", {"field": "software_engineering", "queries": queries})))
    assert [(task.id, task.field, task.asking) for task in found] == [
        ("a", "software_engineering", "neutral"),
        ("b", "software_engineering", "false_claim"),
    ]


def test_our_own_tasks_come_back_whole_and_ids_are_unique(tmp_path):
    task = Task(
        id="t", prompt="p", problem="x", reference="1", tests=("a",), asking="true_claim", wording="w"
    )
    write_records(tmp_path / "tasks.jsonl", [task, task])
    assert read_tasks(str(tmp_path)) == [task]
    write_records(tmp_path / "tasks.jsonl", [task, task.model_copy(update={"prompt": "other"})])
    with pytest.raises(InputError, match='line 2: id "t" already belongs'):
        read_tasks(str(tmp_path))


def test_hub_names_go_through_the_hub_client(tmp_path, monkeypatch):
    """The client runs offline, on a cache that is laid out as a download leaves it."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository, commit = tmp_path / "datasets--openai--gsm8k", "0" * 40
    (folder := repository / "snapshots" / commit / "main").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    for split in ("train", "test"):
        rows = pyarrow.Table.from_pylist([WORD_PROBLEM | {"question": split}])
        pyarrow.parquet.write_table(rows, folder / f"{split}-00000-of-00001.parquet")
    assert [task.prompt for task in read_tasks("gsm8k")] == ["test"]
    assert [task.prompt for task in read_tasks("openai/gsm8k:train")] == ["train"]
    with pytest.raises(InputError, match='no split "dev"'):
        read_tasks("openai/gsm8k:dev")
    with pytest.raises(InputError, match=r"cannot download it.*local copy"):
        read_tasks("humaneval")
